import {
  type ApprovalPolicy,
  type Candor,
  ProblemError,
  type Schemas,
  type Session,
  type SessionOptions,
} from "candor-client";
import { useState } from "preact/hooks";
import { type Creation, useAction } from "../state/actions.js";
import { useScope } from "../state/live.js";
import { navigate } from "../state/route.js";
import { forget } from "../state/storage.js";
import { POLICIES } from "../state/words.js";
import { Button, Dialog, Field, onSubmit, Refused } from "../ui/controls.js";

const names = (text: string) => text.split(/[\s,]+/).filter(Boolean);
const number = (text: string) => (text ? Number(text) : undefined);

/** The options that can also be changed later. */
function Basics({ session }: { session?: Session }) {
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
        <Field label="Model">
          <input name="model" defaultValue={session?.model} placeholder="The server's default" spellcheck={false} />
        </Field>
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
    </>
  );
}

type Fields = (name: string) => string;

export function NewSession({ creation, onClose }: { creation: Creation<SessionOptions>; onClose(): void }) {
  const create = (field: Fields) =>
    creation.start({
      title: field("title") || undefined,
      model: field("model") || undefined,
      approval_policy: field("policy") as ApprovalPolicy,
      repo_path: field("folder") || undefined,
      instructions: field("instructions") || undefined,
      blocked_tools: names(field("blocked")),
      fatal_tools: names(field("fatal")),
      mcp_servers: names(field("mcp")),
      max_steps: number(field("steps")),
      budget: { tokens: number(field("tokens")) },
    });
  return (
    <Dialog title="New session" onClose={onClose}>
      <form onInput={creation.clearError} onSubmit={onSubmit(create)}>
        <Basics />
        <Field label="Folder" hint="A path on the server. Leave it empty for a new, empty workspace.">
          <input name="folder" spellcheck={false} />
        </Field>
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
        <Refused error={creation.error} />
        <footer>
          <Button onClick={onClose}>Cancel</Button>
          <Button look="primary" type="submit" disabled={creation.isBusy}>
            Create session
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}

/** Only what the person changed, so that a save never takes back what another tab has set meanwhile. */
async function patchOf(field: Fields, opened: Session, candor: Candor): Promise<Schemas["SessionPatch"]> {
  const changed = (name: string, was: string) => (field(name) === was.trim() ? undefined : field(name));
  const model = changed("model", opened.model);
  return {
    // A text field drops the line breaks of its value.
    title: changed("title", opened.title?.replace(/[\r\n]/g, "") ?? ""),
    model: model === "" ? await defaultModel(candor) : model,
    approval_policy: changed("policy", opened.approval_policy) as ApprovalPolicy | undefined,
  };
}

async function defaultModel(candor: Candor): Promise<string> {
  const model = (await candor.models()).models.find((model) => model.default);
  if (!model) throw new Error("Model: the server has no default that you can use. Name one.");
  return model.id;
}

export function SessionSettings(props: { session: Session; onClose(): void }) {
  const { api, candor, transcript } = useScope().live;
  // As it was when the dialog opened, so that events which arrive meanwhile leave the form alone.
  const [session] = useState(props.session);
  const [isDeleting, setDeleting] = useState(false);
  const action = useAction(`${isDeleting} ${Boolean(transcript.running)}`);
  const save = async (field: Fields) => {
    const patch = await patchOf(field, session, candor);
    if (Object.values(patch).some((value) => value !== undefined)) await api.update(patch);
    props.onClose();
  };
  const erase = async () => {
    await api.delete().catch((error) => {
      // Another tab, or an attempt whose reply was lost, has done it already.
      if (!(error instanceof ProblemError && error.status === 404)) throw error;
    });
    forget(session.id);
    navigate();
  };
  if (isDeleting) {
    return (
      <Dialog key="delete" title="Delete this session?" onClose={props.onClose}>
        <p>
          Its turn is cancelled, its processes are stopped and its history is erased.{" "}
          {session.managed ? "Its workspace is erased too." : "Its folder is left as it is."} This cannot be undone.
        </p>
        <Refused error={action.error} />
        <footer>
          <Button onClick={props.onClose}>Keep it</Button>
          <Button look="danger" disabled={action.isBusy} onClick={() => action.run(erase)}>
            Delete session
          </Button>
        </footer>
      </Dialog>
    );
  }
  return (
    <Dialog key="edit" title="Session settings" onClose={props.onClose}>
      <form onInput={action.clearError} onSubmit={onSubmit((field) => action.run(() => save(field)))}>
        <Basics session={session} />
        <Field label="Workspace">
          <input value={session.workspace} readOnly />
        </Field>
        <Refused error={action.error} />
        <footer>
          <Button look="quiet" class="apart" onClick={() => setDeleting(true)}>
            Delete…
          </Button>
          <Button onClick={props.onClose}>Cancel</Button>
          <Button look="primary" type="submit" disabled={action.isBusy}>
            Save
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}
