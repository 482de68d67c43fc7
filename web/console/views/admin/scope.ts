import type { Schemas } from "candor-client";
import type { Creation } from "../../state/actions.js";
import type { Accounts } from "./accounts.js";

/** No stream tells of tenants or keys, so each view asks this often. */
export const EVERY_MS = 5000;

/** What each view of the admin's pages is given. */
export interface AdminScope {
  accounts: Accounts;
  /** Goes up after each change, so that views load again. */
  revision: number;
  /** Runs a change, and then has the views load again: also if it failed, since its reply may only have been lost. */
  change<Result>(work: Promise<Result>): Promise<Result>;
  keyCreation: Creation<Schemas["KeyRequest"]>;
  /** The keys whose secret is still on the page. */
  newKeys: Schemas["NewKey"][];
  dropNewKeys(which: (key: Schemas["NewKey"]) => boolean): void;
}

export const dateOf = (timestamp: string) =>
  new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
