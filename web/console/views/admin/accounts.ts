// The client's admin routes as the pages need them: whole lists, and changes that keep what others have done.

import type { AdminClient, KeyedOptions, Schemas } from "candor-client";
import { readPages, unlessMissing } from "../../state/pages.js";

export type Tenant = Schemas["TenantAccount"];
export type Policy = Schemas["TenantPolicy"];
export type Key = Schemas["Key"];

export class Accounts {
  constructor(private readonly admin: AdminClient) {}

  async tenants() {
    const { pages, hasMore } = await readPages((paging) => this.admin.tenants(paging));
    return { tenants: pages.flatMap((page) => page.tenants), hasMore };
  }

  tenant(name: string): Promise<Tenant> {
    return this.admin.tenant(name);
  }

  /** Says whether it is new. A `PUT` alone would reset the policy of a tenant that has this name. */
  async createTenant(name: string): Promise<boolean> {
    if (await this.tenant(name).catch(unlessMissing)) return false;
    await this.admin.setTenant(name);
    return true;
  }

  /** The server replaces a policy whole, so this reads it afresh, and keeps what others have changed meanwhile. */
  async changePolicy(name: string, changes: Policy): Promise<void> {
    const { policy } = await this.tenant(name);
    await this.admin.setTenant(name, { ...policy, ...changes, limits: { ...policy.limits, ...changes.limits } });
  }

  async eraseTenant(name: string, usage: boolean): Promise<void> {
    await this.admin.eraseTenant(name, { usage }).catch(unlessMissing);
  }

  usage(name: string, from?: string) {
    return readPages((paging) => this.admin.usage(name, { from, ...paging }));
  }

  /** A tenant's keys, or else the admin keys. */
  async keys(tenant?: string) {
    const { pages, hasMore } = await readPages((paging) => this.admin.keys({ tenant, ...paging }));
    return { keys: pages.flatMap((page) => page.keys).filter((key) => tenant || key.admin), hasMore };
  }

  async createKey(request: Schemas["KeyRequest"], options: KeyedOptions): Promise<Schemas["NewKey"]> {
    // The route would make a tenant anew that someone has just erased.
    if (request.tenant) await this.tenant(request.tenant);
    return this.admin.createKey(request, options);
  }

  revokeKey(id: string): Promise<Key> {
    return this.admin.revokeKey(id);
  }
}
