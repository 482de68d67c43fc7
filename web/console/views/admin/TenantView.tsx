import { useState } from "preact/hooks";
import { useDialogAction } from "../../state/dialogs.js";
import { useLoad } from "../../state/hooks.js";
import { unlessMissing } from "../../state/pages.js";
import { Button, Dialog, Dismiss, Field, onSubmit, Refused } from "../../ui/controls.js";
import { Keys } from "./Keys.js";
import { PolicyView } from "./PolicyView.js";
import { type AdminScope, dateOf, EVERY_MS } from "./scope.js";
import { TenantUsage } from "./TenantUsage.js";

export function TenantView({ name, scope }: { name: string; scope: AdminScope }) {
  const read = async () => ({ tenant: await scope.accounts.tenant(name).catch(unlessMissing) });
  const { value, error } = useLoad(read, scope.revision, EVERY_MS);
  const [isErasing, setErasing] = useState(false);
  if (!value) return <Refused error={error} />;
  const { tenant } = value;
  if (!tenant) return <p class="blank">There is no such tenant. It was erased, or never made.</p>;
  return (
    <>
      {Boolean(error) && <p class="caution">This is the tenant as it was last read, and may be out of date.</p>}
      <TenantUsage name={name} accounts={scope.accounts} />
      <Keys tenant={name} scope={scope} />
      <PolicyView tenant={tenant} scope={scope} />
      <div class="actions">
        <small class="apart">Made {dateOf(tenant.created_at)}</small>
        <Button onClick={() => setErasing(true)}>Erase…</Button>
      </div>
      {isErasing && <Erase name={name} scope={scope} onClose={() => setErasing(false)} />}
    </>
  );
}

function Erase({ name, scope, onClose }: { name: string; scope: AdminScope; onClose(): void }) {
  const action = useDialogAction(`Erasing ${name}`, onClose);
  const erase = async (field: (name: string) => string) => {
    if (field("name") !== name) throw new Error("That is not this tenant's name. Nothing was erased.");
    await scope.change(scope.accounts.eraseTenant(name, Boolean(field("usage"))));
    scope.dropNewKeys((key) => key.tenant === name);
  };
  return (
    <Dialog title={`Erase ${name}?`} onClose={onClose}>
      <p>
        Its turns are cancelled, and its sessions, managed workspaces, keys and policy are erased. Folders that it was
        granted are left as they are. This cannot be undone.
      </p>
      <form onInput={action.clearError} onSubmit={onSubmit((field) => action.run(() => erase(field)))}>
        <Field label="Type its name to confirm">
          <input name="name" autocomplete="off" required />
        </Field>
        <label class="check">
          <input name="usage" type="checkbox" />
          Erase its usage too
        </label>
        <Refused error={action.error} />
        <footer>
          <Dismiss action={action} label="Keep it" onClick={onClose} />
          <Button look="danger" type="submit" disabled={action.isBusy}>
            Erase tenant
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}
