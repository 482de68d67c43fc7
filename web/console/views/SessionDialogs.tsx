import type { ApprovalPolicy, Candor, Schemas, Session, SessionOptions } from "candor-client";
import { useState } from "preact/hooks";
import type { Creation } from "../state/actions.js";
import { useDialogAction } from "../state/dialogs.js";
import { useNow } from "../state/hooks.js";
import { useScope } from "../state/live.js";
import { duration } from "../state/words.js";
import { Badge, Button, Dialog, Dismiss, Field, onSubmit, Refused } from "../ui/controls.js";
import { Basics, SecretInput, Secrets, secretsOf } from "./SessionFields.js";

const names = (text: string) => text.split(/[\s,]+/).filter(Boolean);
const number = (text: string) => (text ? Number(text) : undefined);

type Fields = (name: string) => string;

const SOURCES = { empty: "A new, empty folder", git: "A clone of a git repository", folder: "A folder on the server" };

function optionsOf(field: Fields, data: FormData): SessionOptions {
  const git = {
    url: field("url"),
    ref: field("ref") || undefined,
    depth: number(field("depth")),
    token: field("token") || undefined,
  };
  return {
    title: field("title") || undefined,
    model: field("model") || undefined,
    approval_policy: field("policy") as ApprovalPolicy,
    read_only: data.has("read-only"),
    ask_user: data.has("asks"),
    repo_path: field("folder") || undefined,
    git: git.url ? git : undefined,
    secrets: secretsOf(data).added,
    instructions: field("instructions") || undefined,
    blocked_tools: names(field("blocked")),
    fatal_tools: names(field("fatal")),
    mcp_servers: names(field("mcp")),
    max_steps: number(field("steps")),
    budget: { tokens: number(field("tokens")) },
  };
}

function Source() {
  const [source, setSource] = useState("empty");
  return (
    <>
      <Field label="Workspace">
        <select value={source} onChange={(event) => setSource(event.currentTarget.value)}>
          {Object.entries(SOURCES).map(([value, label]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
        </select>
      </Field>
      {source === "folder" && (
        <Field label="Folder" hint="Its path on the server. Deleting the session leaves it as it is.">
          <input name="folder" pattern=".*\S.*" required spellcheck={false} />
        </Field>
      )}
      {source === "git" && (
        <>
          <Field label="Repository">
            {/* A URL is stored and shown, so one with credentials must not get as far as a request. */}
            <input
              name="url"
              placeholder="https://github.com/acme/shop.git"
              pattern="\s*\w+://[^\/@]*(/.*)?"
              title="An https://, http:// or file:// URL with no user or password. A token has its own field."
              inputMode="url"
              required
              spellcheck={false}
            />
          </Field>
          <div class="pair">
            <Field label="Branch, tag or commit">
              <input name="ref" placeholder="The default branch" spellcheck={false} />
            </Field>
            <Field label="Commits to fetch">
              <input name="depth" type="number" min={1} placeholder="All" />
            </Field>
          </div>
          <Field label="Access token" hint="For a private repository. It is kept as a secret, and lets the agent push.">
            <SecretInput name="token" />
          </Field>
        </>
      )}
    </>
  );
}

/** The server answers only when a clone is over, so the time that has passed is all that is known of it. */
function Cloning({ url, since }: { url: string; since: number }) {
  const seconds = Math.floor((useNow() - since) / 1000);
  return (
    <div class="undone">
      <p class="with-icon">
        <Badge tone="busy" label="Cloning" />
        <code class="subject">{url}</code>
        <small>{duration(seconds * 1000)}</small>
      </p>
      <small role="status">
        Closing this does not stop it. The session appears in the list once the clone is done.
      </small>
    </div>
  );
}

export function NewSession(props: { candor: Candor; creation: Creation<SessionOptions>; onClose(): void }) {
  const { candor, creation, onClose } = props;
  const cloning = creation.sending?.git?.url;
  return (
    <Dialog title="New session" onClose={onClose}>
      <form onInput={creation.clearError} onSubmit={onSubmit((field, data) => creation.start(optionsOf(field, data)))}>
        <Basics candor={candor} />
        <Source />
        <Secrets />
        <details>
          <summary>More options</summary>
          <Field label="Instructions" hint="Added to the system prompt.">
            <textarea name="instructions" rows={3} />
          </Field>
          <div class="pair">
            <Field label="Blocked tools" hint="Never run.">
              <input name="blocked" spellcheck={false} />
            </Field>
            <Field label="Fatal tools" hint="Their failure ends the turn.">
              <input name="fatal" spellcheck={false} />
            </Field>
            <Field label="Steps per turn">
              <input name="steps" type="number" min={1} placeholder="200" />
            </Field>
            <Field label="Token budget">
              <input name="tokens" type="number" min={1} placeholder="No limit" />
            </Field>
          </div>
          <Field label="MCP servers" hint="By the names in the server's configuration.">
            <input name="mcp" spellcheck={false} />
          </Field>
        </details>
        <footer>
          {cloning && creation.sentAt && <Cloning url={cloning} since={creation.sentAt} />}
          <Refused error={creation.error} />
          <Dismiss action={creation} onClick={onClose} />
          <Button look="primary" type="submit" disabled={creation.isBusy}>
            Create session
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}

/** Only what the person changed, so that a save never takes back what another tab has set meanwhile. */
function patchOf(field: Fields, data: FormData, opened: Session): Schemas["SessionPatch"] {
  const changed = (name: string, was: string) => (field(name) === was.trim() ? undefined : field(name));
  const switched = (name: string, was = false) => (data.has(name) === was ? undefined : !was);
  const { added, removed } = secretsOf(data);
  const secrets = { ...Object.fromEntries(removed.map((name) => [name, null])), ...added };
  return {
    // A text field drops the line breaks of its value.
    title: changed("title", opened.title?.replace(/[\r\n]/g, "") ?? ""),
    model: changed("model", opened.model),
    approval_policy: changed("policy", opened.approval_policy) as ApprovalPolicy | undefined,
    read_only: switched("read-only", opened.read_only),
    ask_user: switched("asks", opened.ask_user),
    secrets: Object.keys(secrets).length > 0 ? secrets : undefined,
    git: field("token") ? { token: field("token") } : undefined,
  };
}

export function SessionSettings(props: { session: Session; onDelete(): void; onClose(): void }) {
  const { api, candor, transcript } = useScope().live;
  // As it was when the dialog opened, so that events which arrive meanwhile leave the form alone.
  const [session] = useState(props.session);
  const action = useDialogAction("Saving the settings", props.onClose, Boolean(transcript.running));
  const save = async (patch: Schemas["SessionPatch"]) => {
    if (Object.values(patch).some((value) => value !== undefined)) await api.update(patch);
  };
  return (
    <Dialog title="Session settings" onClose={props.onClose}>
      <form
        onInput={action.clearError}
        onSubmit={onSubmit((field, data) => action.run(() => save(patchOf(field, data, session))))}
      >
        <Basics candor={candor} session={session} />
        <Field label="Workspace">
          <input value={session.workspace} readOnly />
        </Field>
        {session.git && (
          <div class="pair">
            <Field label="Cloned from">
              <input value={session.git.url} readOnly />
            </Field>
            <Field label="Access token">
              <SecretInput name="token" placeholder={session.git.has_token ? "Stored. Type to replace." : "None"} />
            </Field>
          </div>
        )}
        <Secrets stored={session.secrets} />
        <footer>
          <Refused error={action.error} />
          <Button look="quiet" class="apart" onClick={props.onDelete}>
            Delete…
          </Button>
          <Dismiss action={action} onClick={props.onClose} />
          <Button look="primary" type="submit" disabled={action.isBusy}>
            Save
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}
