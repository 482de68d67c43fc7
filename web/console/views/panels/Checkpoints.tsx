import type { Checkpoint, SessionClient } from "candor-client";
import { useEffect, useState } from "preact/hooks";
import { useBranching } from "../../state/branching.js";
import { useLoad, useNow } from "../../state/hooks.js";
import { useScope } from "../../state/live.js";
import { ago } from "../../state/words.js";
import { Badge, Button, onSubmit, Refused, Rows } from "../../ui/controls.js";
import { RestoreDialog } from "../Restore.js";

/** All that a session may have. */
const MAX_CHECKPOINTS = 1000;
const MAX_LABEL_CHARS = 200;

export function Checkpoints() {
  const { live, showDialog } = useScope();
  const { saving, forking } = useBranching();
  const { history, running } = live.transcript;
  const list = useLoad(() => loadCheckpoints(live.api), history.checkpoints.size);
  const now = useNow();
  const [label, setLabel] = useState("");
  // The label stays in its box until the journal has it, so a request that fails loses nothing.
  useEffect(() => {
    if ([...history.checkpoints.values()].at(-1)?.label === label.trim()) setLabel("");
  }, [history.checkpoints.size]);

  return (
    <>
      <form
        class="inline-form"
        onInput={saving.clearError}
        onSubmit={onSubmit((field) => saving.start({ label: field("label") || undefined }))}
      >
        <input
          name="label"
          aria-label="Label"
          placeholder="Label (optional)"
          autocomplete="off"
          maxLength={MAX_LABEL_CHARS}
          value={label}
          onInput={(event) => setLabel(event.currentTarget.value)}
        />
        <Button look="primary" type="submit" icon="flag" disabled={saving.isBusy || Boolean(running)}>
          Save checkpoint
        </Button>
      </form>
      <div class="inline-form">
        <small>A fork is a new session, with this history and its own copy of the files.</small>
        <Button icon="fork" disabled={forking.isBusy || Boolean(running)} onClick={() => forking.start({})}>
          Fork from now
        </Button>
      </div>
      {running && <p class="caution">While a turn runs, you can only fork from a checkpoint.</p>}
      {(saving.isBusy || forking.isBusy) && (
        <p class="sending">
          <Badge tone="busy" label={forking.isBusy ? "Forking" : "Saving"} />
        </p>
      )}
      <Refused error={saving.error} />
      <Refused error={forking.error ?? list.error} />
      {list.value?.length === 0 && <p class="empty">No checkpoints yet. Save one, to come back to this point later.</p>}
      <Rows items={list.value ?? []} noun="checkpoint">
        {(checkpoint) => (
          <li key={checkpoint.checkpoint_id} class="checkpoint">
            <p>
              <strong>{history.nameOf(checkpoint.checkpoint_id)}</strong>
              <span>{`${ago(checkpoint.created_at, now)} · ${checkpoint.files ? "Conversation and files" : "Conversation only: a fork gets today's files"}`}</span>
            </p>
            <Button
              class="small"
              icon="undo"
              disabled={Boolean(running)}
              onClick={() => showDialog(() => <RestoreDialog checkpoint={checkpoint} />)}
            >
              Restore
            </Button>
            <Button
              class="small"
              icon="fork"
              disabled={forking.isBusy}
              onClick={() => forking.start({ checkpoint_id: checkpoint.checkpoint_id })}
            >
              Fork
            </Button>
          </li>
        )}
      </Rows>
    </>
  );
}

/** Newest first. */
async function loadCheckpoints(api: SessionClient): Promise<Checkpoint[]> {
  return (await api.checkpoints({ limit: MAX_CHECKPOINTS })).checkpoints.toReversed();
}
