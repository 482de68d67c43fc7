import type { Schemas } from "candor-client";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { serverNow } from "../../state/connection.js";
import { useDialogAction } from "../../state/dialogs.js";
import { useLoad } from "../../state/hooks.js";
import { revealed, type Status } from "../../state/words.js";
import { Badge, Button, CopyButton, Dialog, Dismiss, Field, onSubmit, Refused, Rows } from "../../ui/controls.js";
import type { Key } from "./accounts.js";
import { type AdminScope, dateOf, EVERY_MS } from "./scope.js";

const DAY_SECONDS = 86_400;
const LIFETIMES = { Never: 0, "In 1 day": 1, "In 30 days": 30, "In 90 days": 90, "In 365 days": 365 };

const hasExpired = (key: Key) => Date.parse(key.expires_at ?? "") <= serverNow();
const works = (key: Key) => !key.revoked_at && !hasExpired(key);
const nameOf = (key: Key) => revealed(key.label) || "No label";

function statusOf(key: Key): Status & { detail: string } {
  if (key.revoked_at) return { label: "Revoked", tone: "plain", detail: `revoked ${dateOf(key.revoked_at)}` };
  if (!key.expires_at) return { label: "Active", tone: "good", detail: "never expires" };
  return hasExpired(key)
    ? { label: "Expired", tone: "plain", detail: `expired ${dateOf(key.expires_at)}` }
    : { label: "Active", tone: "good", detail: `expires ${dateOf(key.expires_at)}` };
}

/** A tenant's keys, or else the admin keys. */
export function Keys({ tenant, scope }: { tenant?: string; scope: AdminScope }) {
  const { value, error } = useLoad(() => scope.accounts.keys(tenant), scope.revision, EVERY_MS);
  const [isCreating, setCreating] = useState(false);
  const [revoking, setRevoking] = useState<Key>();
  useLayoutEffect(() => setCreating(false), [scope.newKeys]);
  const keys = value?.keys.toReversed().toSorted((a, b) => Number(works(b)) - Number(works(a))) ?? [];
  return (
    <section aria-label="Keys">
      <header>
        <h2>Keys</h2>
        <Button class="small" icon="plus" onClick={() => setCreating(true)}>
          New key
        </Button>
      </header>
      <Refused error={(isCreating ? undefined : scope.keyCreation.error) ?? error} />
      {value?.hasMore && <p class="caution">There are more keys than the console reads. The newest are missing.</p>}
      {value && !value.hasMore && keys.length === 0 && <p class="none">It has no key, so nobody can act as it.</p>}
      <Rows items={keys} noun="key">
        {(key) => (
          <li key={key.id}>
            <span class="about">
              <strong>{nameOf(key)}</strong>
              <span>
                <code>{key.id}</code> · made {dateOf(key.created_at)} · {statusOf(key).detail}
              </span>
            </span>
            <Badge {...statusOf(key)} />
            {works(key) && (
              <Button class="small" onClick={() => setRevoking(key)}>
                Revoke…
              </Button>
            )}
          </li>
        )}
      </Rows>
      {isCreating && <KeyForm tenant={tenant} scope={scope} onClose={() => setCreating(false)} />}
      {revoking && <Revoke target={revoking} scope={scope} onClose={() => setRevoking(undefined)} />}
    </section>
  );
}

function KeyForm({ tenant, scope, onClose }: { tenant?: string; scope: AdminScope; onClose(): void }) {
  const creation = scope.keyCreation;
  const create = onSubmit((field) =>
    creation.start({
      ...(tenant ? { tenant } : { admin: true }),
      label: field("label"),
      expires_in_seconds: Number(field("days")) * DAY_SECONDS || undefined,
    }),
  );
  return (
    <Dialog title={tenant ? `New key for ${tenant}` : "New admin key"} onClose={onClose}>
      <form onInput={creation.clearError} onSubmit={create}>
        <div class="pair">
          <Field label="Label" hint="Who or what will use it.">
            <input name="label" autocomplete="off" />
          </Field>
          <Field label="Expires">
            <select name="days">
              {Object.entries(LIFETIMES).map(([name, days]) => (
                <option key={name} value={days}>
                  {name}
                </option>
              ))}
            </select>
          </Field>
        </div>
        <Refused error={creation.error} />
        <footer>
          <Dismiss action={creation} onClick={onClose} />
          <Button look="primary" type="submit" disabled={creation.isBusy}>
            Create key
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}

export function NewKey({ made, onDone }: { made: Schemas["NewKey"]; onDone(): void }) {
  const secret = useRef<HTMLInputElement>(null);
  // After the dialog has closed, and has given the focus back.
  useLayoutEffect(() => {
    const frame = requestAnimationFrame(() => secret.current?.focus());
    return () => cancelAnimationFrame(frame);
  }, []);
  return (
    <div class="card new-key">
      <p>
        <strong>{made.tenant ? `A new key for ${made.tenant}` : "A new admin key"}</strong>
        {made.label && `: ${revealed(made.label)}`}. Copy it now. It is not shown again.
      </p>
      <div class="actions">
        <input
          ref={secret}
          aria-label="The new key"
          value={made.key}
          readOnly
          onFocus={(event) => event.currentTarget.select()}
        />
        <CopyButton text={made.key} label="Copy the key" />
        <Button onClick={onDone}>Hide it</Button>
      </div>
    </div>
  );
}

function Revoke({ target, scope, onClose }: { target: Key; scope: AdminScope; onClose(): void }) {
  const action = useDialogAction(`Revoking ${target.id}`, onClose);
  const revoke = async () => {
    await scope.change(scope.accounts.revokeKey(target.id));
    scope.dropNewKeys(({ id }) => id === target.id);
  };
  return (
    <Dialog title="Revoke this key?" onClose={onClose}>
      <div>
        <strong>{nameOf(target)}</strong> <code>{target.id}</code>
      </div>
      <p>
        {target.admin
          ? "It stops working at once. If you signed in with it, you are signed out."
          : "It stops working at once, and so do the tokens and preview links that it made. Turns that it began run on."}{" "}
        This cannot be undone.
      </p>
      <Refused error={action.error} />
      <footer>
        <Dismiss action={action} label="Keep it" onClick={onClose} />
        <Button look="danger" disabled={action.isBusy} onClick={() => action.run(revoke)}>
          Revoke key
        </Button>
      </footer>
    </Dialog>
  );
}
