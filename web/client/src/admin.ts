import type { KeyedOptions, Transport } from "./transport.js";
import type { Paging, Schemas, UsageQuery } from "./types.js";

const tenantPath = (name: string) => `/admin/tenants/${encodeURIComponent(name)}`;

/** The routes that need an admin's key. */
export class AdminClient {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  tenants(query: Paging = {}): Promise<Schemas["TenantList"]> {
    return this.#transport.json("GET", "/admin/tenants", { query });
  }

  tenant(name: string): Promise<Schemas["TenantAccount"]> {
    return this.#transport.json("GET", tenantPath(name));
  }

  /** Makes a tenant, or replaces its whole policy. */
  setTenant(name: string, policy: Schemas["TenantPolicy"] = {}): Promise<Schemas["TenantAccount"]> {
    return this.#transport.json("PUT", tenantPath(name), { body: policy });
  }

  /** Erases its keys, sessions and managed workspaces. With `usage`, its ledger too. */
  eraseTenant(name: string, query: { usage?: boolean } = {}): Promise<void> {
    return this.#transport.json("DELETE", tenantPath(name), { query });
  }

  usage(tenant: string, query: UsageQuery = {}): Promise<Schemas["UsageReport"]> {
    return this.#transport.json("GET", `${tenantPath(tenant)}/usage`, { query });
  }

  keys(query: Paging & { tenant?: string } = {}): Promise<Schemas["KeyList"]> {
    return this.#transport.json("GET", "/admin/keys", { query });
  }

  /** Only this reply has the key's secret. It is retried only with an `idempotencyKey`. */
  createKey(request: Schemas["KeyRequest"], options: KeyedOptions = {}): Promise<Schemas["NewKey"]> {
    return this.#transport.json("POST", "/admin/keys", { ...options, body: request });
  }

  revokeKey(keyId: string): Promise<Schemas["Key"]> {
    return this.#transport.json("DELETE", `/admin/keys/${encodeURIComponent(keyId)}`);
  }
}
