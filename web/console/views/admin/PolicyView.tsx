import { useState } from "preact/hooks";
import { useDialogAction } from "../../state/dialogs.js";
import { exact, revealed } from "../../state/words.js";
import { Button, Dialog, Dismiss, Field, onSubmit, Refused } from "../../ui/controls.js";
import type { Policy, Tenant } from "./accounts.js";
import { changesOf, LIMITS, LISTS, relabel, SWITCHES } from "./policy.js";
import type { AdminScope } from "./scope.js";

type Row = [label: string, value: string];

const limitsOf = ({ limits }: Policy) =>
  LIMITS.map(({ name, label }): Row => [label, limits?.[name] == null ? "No limit" : exact(limits[name])]);

function grantsOf(policy: Policy): Row[] {
  const listed = (name: (typeof LISTS)[number]["name"]) => {
    if (name === "models" && !policy.models) return "The server's own";
    if (name === "allowed_hosts" && policy.network) return "Any";
    return revealed(policy[name]?.join("\n") || "None");
  };
  return [
    ...LISTS.map(({ name, label }): Row => [label, listed(name)]),
    ...SWITCHES.map(({ name, label }): Row => [label, policy[name] ? "Yes" : "No"]),
    ["Webhooks", exact(policy.webhooks?.length ?? 0)],
  ];
}

export function PolicyView({ tenant, scope }: { tenant: Tenant; scope: AdminScope }) {
  const [isEditing, setEditing] = useState(false);
  return (
    <section aria-label="Policy">
      <header>
        <h2>Policy</h2>
        <Button class="small" icon="pencil" onClick={() => setEditing(true)}>
          Edit policy
        </Button>
      </header>
      <div class="card pair">
        <Figures title="Limits" rows={limitsOf(tenant.policy)} />
        <Figures title="What it may use" rows={grantsOf(tenant.policy)} />
      </div>
      {isEditing && <PolicyForm tenant={tenant} scope={scope} onClose={() => setEditing(false)} />}
    </section>
  );
}

function Figures({ title, rows }: { title: string; rows: Row[] }) {
  return (
    <div>
      <h3>{title}</h3>
      <dl class="figures">
        {rows.map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}

function PolicyForm({ tenant, scope, onClose }: { tenant: Tenant; scope: AdminScope; onClose(): void }) {
  // As it was when the dialog opened, so that a later load leaves the form alone.
  const [{ name, policy }] = useState(tenant);
  const action = useDialogAction(`Saving the policy of ${name}`, onClose);
  const save = async (changes: Policy) => {
    if (Object.keys(changes).length > 0) await scope.change(scope.accounts.changePolicy(name, changes)).catch(relabel);
  };
  return (
    <Dialog title={`Policy of ${name}`} onClose={onClose}>
      <form
        onInput={action.clearError}
        onSubmit={onSubmit((field) => action.run(() => save(changesOf(field, policy))))}
      >
        <div class="pair">
          {LIMITS.map(({ name, label, isOptional }) => (
            <Field key={name} label={label}>
              <input
                name={name}
                type="number"
                min={0}
                defaultValue={String(policy.limits?.[name] ?? "")}
                placeholder={isOptional ? "No limit" : undefined}
                required={!isOptional}
              />
            </Field>
          ))}
        </div>
        <small>Each list has one entry on a line.</small>
        <div class="pair">
          {LISTS.map(({ name, label, hint }) => (
            <Field key={name} label={label} hint={hint}>
              <textarea name={name} rows={2} spellcheck={false} defaultValue={policy[name]?.join("\n")} />
            </Field>
          ))}
        </div>
        {SWITCHES.map(({ name, label }) => (
          <label key={name} class="check">
            <input name={name} type="checkbox" defaultChecked={policy[name]} />
            {label}
          </label>
        ))}
        <footer class="with-refusal">
          <Refused error={action.error} />
          <Dismiss action={action} onClick={onClose} />
          <Button look="primary" type="submit" disabled={action.isBusy}>
            Save policy
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}
