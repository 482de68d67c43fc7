// All that an admin key opens: tenants, their keys and their usage. It opens no session.

import { ProblemError, type Schemas } from "candor-client";
import { useEffect, useMemo, useState } from "preact/hooks";
import { useCreation } from "../../state/actions.js";
import { connect } from "../../state/connection.js";
import { useDialogAction } from "../../state/dialogs.js";
import { useLoad, useTitle } from "../../state/hooks.js";
import { applyTheme, NEXT_THEME, storedTheme } from "../../state/theme.js";
import { exact } from "../../state/words.js";
import { Button, Dialog, Dismiss, Field, onSubmit, Refused } from "../../ui/controls.js";
import { Accounts } from "./accounts.js";
import { Keys, NewKey } from "./Keys.js";
import { type AdminScope, EVERY_MS } from "./scope.js";
import { TenantView } from "./TenantView.js";

const TENANT_PREFIX = "#/tenants/";

/** The name of the tenant in the address. */
function useTenantRoute(): string | undefined {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return hash.startsWith(TENANT_PREFIX) ? /^\w[\w.-]*/.exec(hash.slice(TENANT_PREFIX.length))?.[0] : undefined;
}

function useAdminScope(apiKey: string): AdminScope {
  const accounts = useMemo(() => new Accounts(connect(apiKey).admin), [apiKey]);
  const [revision, setRevision] = useState(0);
  const change: AdminScope["change"] = (work) => work.finally(() => setRevision((count) => count + 1));
  // Only in memory, and above the pages, so that a secret is neither stored nor lost to a click on another tenant.
  const [newKeys, setNewKeys] = useState<Schemas["NewKey"][]>([]);
  const keyCreation = useCreation<Schemas["KeyRequest"], Schemas["NewKey"]>({
    name: "new-key",
    send: (request, keyed) => change(accounts.createKey(request, keyed)),
    onMade: (key) => setNewKeys((last) => [key, ...last]),
  });
  const dropNewKeys: AdminScope["dropNewKeys"] = (which) => setNewKeys((last) => last.filter((key) => !which(key)));
  return { accounts, revision, change, keyCreation, newKeys, dropNewKeys };
}

export function Admin(props: { apiKey: string; onSignOut(): void; onRefused(): void }) {
  const scope = useAdminScope(props.apiKey);
  const name = useTenantRoute();
  const list = useLoad(() => scope.accounts.tenants(), scope.revision, EVERY_MS);
  const [isMenuOpen, setMenuOpen] = useState(false);
  const [isCreating, setCreating] = useState(false);
  const [foundName, setFoundName] = useState<string>();
  const [theme, setTheme] = useState(storedTheme);
  useTitle(name ?? "Admin keys", { elsewhere: false });
  useEffect(() => {
    if (list.error instanceof ProblemError && list.error.status === 401) props.onRefused();
  }, [list.error]);
  useEffect(() => () => setFoundName((found) => (found === name ? undefined : found)), [name]);

  const closeMenu = () => setMenuOpen(false);
  const nextTheme = () => {
    applyTheme(NEXT_THEME[theme]);
    setTheme(NEXT_THEME[theme]);
  };
  const link = (label: string, tenant?: string) => (
    <li key={label}>
      <a href={tenant ? TENANT_PREFIX + tenant : "#/"} aria-current={tenant === name && "page"} onClick={closeMenu}>
        <span class="name">{label}</span>
      </a>
    </li>
  );
  const showTenant = (made: string, isNew: boolean) => {
    setFoundName(isNew ? undefined : made);
    closeMenu();
    location.hash = TENANT_PREFIX + made;
  };
  return (
    <div class={`workbench admin ${isMenuOpen ? "menu-open" : ""}`}>
      <nav class="sidebar" aria-label="Tenants">
        <div class="brand">
          <img src="console/icon.svg" alt="" width="24" height="24" />
          <strong>Candor admin</strong>
          <Button look="quiet" class="narrow-only" icon="close" label="Close the list" onClick={closeMenu} />
        </div>
        <div class="create">
          <Button icon="plus" onClick={() => setCreating(true)}>
            New tenant
          </Button>
        </div>
        <Refused error={list.error} />
        <ul>
          {link("Admin keys")}
          <li class="empty">{list.value?.tenants.length === 0 ? "No tenants yet" : "Tenants"}</li>
          {list.value?.tenants.map((tenant) => link(tenant.name, tenant.name))}
          {list.value?.hasMore && <li class="empty">Only the first {exact(list.value.tenants.length)} are listed.</li>}
        </ul>
        <footer>
          <Button look="quiet" icon="theme" data-repeats label={`Theme: ${theme}`} onClick={nextTheme} />
          <Button look="quiet" icon="leave" label="Sign out" onClick={props.onSignOut} />
          <a href="openapi.yaml">API</a>
        </footer>
      </nav>
      <main class="stage">
        <header class="bar">
          <Button look="quiet" class="narrow-only" icon="menu" label="Tenants" onClick={() => setMenuOpen(true)} />
          <div class="heading">
            <h1>{name ?? "Admin keys"}</h1>
            <p>{name ? "Tenant" : "They manage tenants, and open no session"}</p>
          </div>
        </header>
        <div class="sheet" key={name}>
          {name && name === foundName && (
            <p class="caution" role="status">
              There was already a tenant of this name. It was left as it is.
            </p>
          )}
          {scope.newKeys.map((key) => (
            <NewKey key={key.id} made={key} onDone={() => scope.dropNewKeys(({ id }) => id === key.id)} />
          ))}
          {name ? <TenantView name={name} scope={scope} /> : <Keys scope={scope} />}
        </div>
      </main>
      {isCreating && <NewTenant scope={scope} onDone={showTenant} onClose={() => setCreating(false)} />}
    </div>
  );
}

function NewTenant(props: { scope: AdminScope; onDone(name: string, isNew: boolean): void; onClose(): void }) {
  const { accounts, change } = props.scope;
  const action = useDialogAction("Creating a tenant", props.onClose);
  const create = async (name: string) => props.onDone(name, await change(accounts.createTenant(name)));
  return (
    <Dialog title="New tenant" onClose={props.onClose}>
      <form onInput={action.clearError} onSubmit={onSubmit((field) => action.run(() => create(field("name"))))}>
        <Field label="Name" hint="Up to 64 letters, digits, hyphens, underscores and dots. It cannot be changed.">
          <input name="name" pattern="\s*[A-Za-z0-9][\w.\-]{0,63}\s*" autocomplete="off" required />
        </Field>
        <Refused error={action.error} />
        <footer>
          <Dismiss action={action} onClick={props.onClose} />
          <Button look="primary" type="submit" disabled={action.isBusy}>
            Create tenant
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}
