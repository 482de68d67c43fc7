// The fields that a new session and a session's settings share.

import type { Candor, Schemas, Session } from "candor-client";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useLoad } from "../state/hooks.js";
import { compact, POLICIES } from "../state/words.js";
import { Button, Checkbox, Field } from "../ui/controls.js";

/** No model has this id, since each has a `/`. */
const ANOTHER = "another";
/** The server's own limit. */
const MAX_SECRETS = 64;

export function Basics({ candor, session }: { candor: Candor; session?: Session }) {
  return (
    <>
      <Field label="Title">
        <input
          name="title"
          defaultValue={session?.title ?? ""}
          placeholder="From the first prompt"
          autocomplete="off"
        />
      </Field>
      <div class="pair">
        <ModelChoice candor={candor} current={session?.model} />
        <Field label="Approvals">
          <select name="policy">
            {Object.entries(POLICIES).map(([policy, label]) => (
              <option key={policy} value={policy} selected={policy === session?.approval_policy}>
                {label}
              </option>
            ))}
          </select>
        </Field>
      </div>
      <div class="pair">
        <Checkbox
          name="read-only"
          label="Read-only"
          hint="The agent edits and runs nothing."
          defaultChecked={session?.read_only}
        />
        <Checkbox
          name="asks"
          label="May ask questions"
          hint="It then waits for your answer."
          defaultChecked={session?.ask_user}
        />
      </div>
    </>
  );
}

/** The form's `model` is the chosen id, or empty for the server's default. A model that is not listed can be named. */
function ModelChoice({ candor, current }: { candor: Candor; current?: string }) {
  const { value, error } = useLoad(() => candor.models(), candor);
  const [choice, setChoice] = useState(current ?? "");
  const models = value?.models ?? [];
  const ids = new Set([...(current ? [current] : []), ...models.map(({ id }) => id)]);
  const usual = models.find((model) => model.default);
  const chosen = choice ? models.find(({ id }) => id === choice) : usual;
  return (
    <div class="field">
      <Field label="Model" hint={error ? "The list of models cannot be loaded." : chosen && factsOf(chosen)}>
        <select
          name={choice === ANOTHER ? undefined : "model"}
          value={choice}
          onChange={(event) => setChoice(event.currentTarget.value)}
        >
          {!current && <option value="">{usual ? `Default: ${usual.id}` : "The server's default"}</option>}
          {[...ids].map((id) => (
            <option key={id} value={id}>
              {current && id === usual?.id ? `${id} (default)` : id}
            </option>
          ))}
          <option value={ANOTHER}>Another…</option>
        </select>
      </Field>
      {choice === ANOTHER && (
        <input
          name="model"
          aria-label="Provider and name"
          placeholder="provider/name"
          pattern=".*\S.*"
          required
          spellcheck={false}
        />
      )}
    </div>
  );
}

function factsOf({ context_window, images }: Schemas["ListedModel"]): string {
  const facts = [
    context_window && `${compact(context_window)} tokens of context`,
    images === false && "Takes no images",
  ];
  return facts.filter(Boolean).join(" · ");
}

/**
 * Its text is hidden. It is no password field, which would drop the line breaks of a private key, and which a browser would
 * offer to save, or fill with the API key.
 */
export function SecretInput(props: { name: string; placeholder?: string; required?: boolean; "aria-label"?: string }) {
  // As in any field. A line break that is typed would be an unseen part of the secret; a pasted one stays.
  const press = (event: JSX.TargetedKeyboardEvent<HTMLTextAreaElement>) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) event.currentTarget.form?.requestSubmit();
  };
  return (
    <textarea
      {...props}
      onKeyDown={press}
      class="secret"
      rows={1}
      autocomplete="off"
      autocapitalize="off"
      spellcheck={false}
    />
  );
}

/** The names of a session's secrets, and rows for new ones. `secretsOf` reads them. */
export function Secrets({ stored = [] }: { stored?: string[] }) {
  const [rows, setRows] = useState<{ key: number; name: string }[]>([]);
  const add = () => setRows([...rows, { key: (rows.at(-1)?.key ?? 0) + 1, name: "" }]);
  const isRepeat = (name: string, index: number) => rows.findIndex((row) => row.name === name) < index;
  return (
    <fieldset class="secrets">
      <legend>Secrets</legend>
      <small>
        Variables for every command. Values are stored encrypted, masked in output, and never shown again.
        {stored.length > 0 && " To replace one, add it again."}
      </small>
      {stored.map((name) => (
        <label key={name} class="stored">
          <code>{name}</code>
          <input type="checkbox" name="secret-removed" value={name} />
          Remove
        </label>
      ))}
      {rows.map(({ key, name }, index) => (
        <div key={key} class="inline-form">
          <input
            ref={(input) =>
              input?.setCustomValidity(name && isRepeat(name, index) ? "Another secret has this name." : "")
            }
            name="secret-name"
            aria-label={`Name of secret ${index + 1}`}
            placeholder="NAME"
            autocomplete="off"
            spellcheck={false}
            required
            value={name}
            onInput={(event) => setRows(rows.with(index, { key, name: event.currentTarget.value.trim() }))}
          />
          <SecretInput name="secret-value" aria-label={`Value of secret ${index + 1}`} placeholder="Value" required />
          <Button
            look="quiet"
            icon="close"
            label={`Drop secret ${index + 1}`}
            onClick={() => setRows(rows.toSpliced(index, 1))}
          />
        </div>
      ))}
      <Button class="small" icon="plus" disabled={rows.length >= MAX_SECRETS} onClick={add}>
        Add a secret
      </Button>
    </fieldset>
  );
}

/** The values are as they were typed, with their spaces. */
export function secretsOf(data: FormData): { added: Record<string, string>; removed: string[] } {
  const all = (name: string) => data.getAll(name).map(String);
  const values = all("secret-value");
  return {
    added: Object.fromEntries(all("secret-name").map((name, index) => [name, values[index] ?? ""])),
    removed: all("secret-removed"),
  };
}
