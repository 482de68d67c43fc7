// The admin routes.

import { type Candor, ConnectionError, type KeyedOptions, type Schemas } from "candor-client";
import { readPages, unlessMissing } from "../../state/pages.js";

export type Tenant = Schemas["TenantAccount"];
export type Policy = Schemas["TenantPolicy"];
export type Key = Schemas["Key"];

const pathOf = (tenant: string) => `/admin/tenants/${encodeURIComponent(tenant)}`;

export class Accounts {
  constructor(private readonly candor: Candor) {}

  async tenants() {
    const { pages, hasMore } = await this.#list<Schemas["TenantList"]>("/admin/tenants");
    return { tenants: pages.flatMap((page) => page.tenants), hasMore };
  }

  tenant(name: string): Promise<Tenant> {
    return this.candor.request("GET", pathOf(name));
  }

  /** Says whether it is new. A `PUT` alone would reset the policy of a tenant that has this name. */
  async createTenant(name: string): Promise<boolean> {
    if (await this.tenant(name).catch(unlessMissing)) return false;
    await this.candor.request("PUT", pathOf(name), { body: {} });
    return true;
  }

  /** The server replaces a policy whole, so this reads it afresh, and keeps what others have changed meanwhile. */
  async changePolicy(name: string, changes: Policy): Promise<void> {
    const { policy } = await this.tenant(name);
    const body = { ...policy, ...changes, limits: { ...policy.limits, ...changes.limits } };
    await this.candor.request("PUT", pathOf(name), { body });
  }

  async eraseTenant(name: string, usage: boolean): Promise<void> {
    try {
      await this.candor.request("DELETE", pathOf(name), { query: { usage } }).catch(unlessMissing);
    } catch (error) {
      // The client takes a 500 for a lost reply. This route's says what is left, which the admin must see.
      const reply = error instanceof ConnectionError ? error.cause : undefined;
      throw reply instanceof Error && !reply.cause ? new Error(reply.message, { cause: error }) : error;
    }
  }

  usage(name: string, from?: string) {
    return this.#list<Schemas["UsageReport"]>(`${pathOf(name)}/usage`, { from });
  }

  /** A tenant's keys, or else the admin keys. */
  async keys(tenant?: string) {
    const { pages, hasMore } = await this.#list<Schemas["KeyList"]>("/admin/keys", { tenant });
    return { keys: pages.flatMap((page) => page.keys).filter((key) => tenant || key.admin), hasMore };
  }

  async createKey(request: Schemas["KeyRequest"], options: KeyedOptions): Promise<Schemas["NewKey"]> {
    // The route would make a tenant anew that someone has just erased.
    if (request.tenant) await this.tenant(request.tenant);
    return this.candor.request("POST", "/admin/keys", { ...options, body: request });
  }

  revokeKey(id: string): Promise<Key> {
    return this.candor.request("DELETE", `/admin/keys/${encodeURIComponent(id)}`);
  }

  #list<Page extends { next_cursor?: string | null }>(path: string, query: Record<string, string | undefined> = {}) {
    return readPages((paging) => this.candor.request<Page>("GET", path, { query: { ...query, ...paging } }));
  }
}
