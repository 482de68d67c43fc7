import { type Candor, ProblemError } from "candor-client";

/** A key opens sessions or manages tenants, never both. This throws for one that does neither. */
export async function isAdminKey(candor: Candor): Promise<boolean> {
  try {
    await candor.sessions({ limit: 1 });
    return false;
  } catch (error) {
    if (!isForbidden(error)) throw error;
    await candor.admin.tenants({ limit: 1 }).catch((second) => {
      throw isForbidden(second) ? error : second;
    });
    return true;
  }
}

const isForbidden = (error: unknown) => error instanceof ProblemError && error.status === 403;
