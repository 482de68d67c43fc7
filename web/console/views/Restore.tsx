// A restore of a checkpoint: what it will do, what it did, and its undo. Also where a fork came from.

import type { Checkpoint, EventOf } from "candor-client";
import { useEffect, useState } from "preact/hooks";
import { keyFor, useAction } from "../state/actions.js";
import { lackedBy } from "../state/branching.js";
import { useDialogAction } from "../state/dialogs.js";
import { useScope } from "../state/live.js";
import type { Note } from "../state/model.js";
import { isPartial } from "../state/reverts.js";
import { hrefOf } from "../state/route.js";
import { plural, spaced } from "../state/words.js";
import { Button, Checkbox, Dialog, Dismiss, Refused, Rows } from "../ui/controls.js";
import { NotUndone } from "./Ledger.js";
import { FileRow } from "./LeftOut.js";
import { NotRestored } from "./Revert.js";

export function RestoreDialog({ checkpoint }: { checkpoint: Checkpoint }) {
  const { live, showDialog, showPanel, goToLatest } = useScope();
  const { history, running } = live.transcript;
  const { checkpoint_id: id } = checkpoint;
  const [files, setFiles] = useState(checkpoint.files);
  const close = () => showDialog(undefined);
  const action = useDialogAction("Restoring the checkpoint", close, `${files} ${Boolean(running)}`);
  // Once the conversation has changed, by this tab or another, the question is no longer the one that was asked.
  const [openedAt] = useState(history.changedAt);
  useEffect(() => {
    if (history.changedAt !== openedAt) close();
  }, [history.changedAt]);

  const restore = async () => {
    await live.api.restore(id, { files }, keyFor(id, openedAt));
    // The transcript says what was put back and what was not, and a panel may be in its place.
    showPanel(undefined);
    goToLatest();
  };
  const { leaving, returning } = history.effectOf(id);
  return (
    <Dialog title={`Restore “${history.nameOf(id)}”?`} onClose={close}>
      <p>
        The conversation goes back to this checkpoint.
        {leaving > 0 && ` The model will no longer see ${plural(leaving, "turn")}, which the transcript keeps.`}
        {returning > 0 && ` It will again see ${plural(returning, "turn")} that a restore set aside.`} What a command
        did beyond the workspace's files stays done. You can undo the restore.
      </p>
      {checkpoint.files ? (
        <Checkbox
          label="Put the files back too"
          hint="Takes back what changed while a turn ran, whoever changed it, in the files that snapshots hold. What changed between turns stays. If a file has both, nothing is restored."
          checked={files}
          onChange={(event) => setFiles(event.currentTarget.checked)}
        />
      ) : (
        <p>This checkpoint has no snapshot, so the files stay as they are.</p>
      )}
      {running && <p class="caution">Nothing can be restored while a turn runs. Wait for it to end, or stop it.</p>}
      <Refused error={action.error} />
      <footer>
        <Dismiss action={action} onClick={close} />
        <Button
          look="primary"
          icon="undo"
          disabled={action.isBusy || Boolean(running)}
          onClick={() => action.run(restore)}
        >
          Restore checkpoint
        </Button>
      </footer>
    </Dialog>
  );
}

export function Restored({ note, event }: { note: Note; event: EventOf<"HistoryRestored"> }) {
  const { api, transcript } = useScope().live;
  const { history, running } = transcript;
  const action = useAction(`${history.changedAt} ${Boolean(running)}`);
  const id = `revert_${note.id}`;
  const isLatest = history.changedAt === note.id;
  const canUndo = note.isUndone === undefined && (event.files ? note.outcome : isLatest);
  return (
    <section class="card undone">
      <p>
        <strong>Restored to “{history.nameOf(event.checkpoint_id)}”.</strong> The conversation went back to that
        checkpoint. {filesAfter(event.files, note.outcome)}
      </p>
      {note.outcome && <NotRestored outcome={note.outcome} />}
      <NotUndone calls={event.not_undone} />
      {canUndo && (
        <div class="actions">
          <Button
            class="small"
            icon="retry"
            disabled={action.isBusy}
            onClick={() => action.run(() => api.undoRevert(id, {}, keyFor(id)))}
          >
            Undo restore
          </Button>
          {!isLatest && <small>The session has gone on since, so only the files come back.</small>}
        </div>
      )}
      <Refused error={action.error} />
    </section>
  );
}

export function RestoreUndone({ note, event }: { note: Note; event: EventOf<"RevertUndone"> }) {
  return (
    <section class="card undone">
      <p>
        <strong>{note.isUndone === false ? "The undo of a restore was undone." : "A restore was undone."}</strong> The
        conversation {event.conversation ? "is as it was before that" : "stays as it is"}.{" "}
        {filesAfter(event.files, note.outcome)}
      </p>
      {note.outcome && <NotRestored outcome={note.outcome} />}
    </section>
  );
}

function filesAfter(hasFiles: boolean, outcome: Note["outcome"]): string {
  if (!hasFiles) return "No file was touched.";
  if (!outcome) return "The files are being put back…";
  return isPartial(outcome) ? "Only some files were put back." : "The files were put back.";
}

export function Forked({ from }: { from: string }) {
  const lacked = lackedBy(useScope().live.api.id, from);
  return (
    <section class="card undone">
      <p>
        <strong>
          Forked here from <a href={hrefOf(from)}>another session</a>.
        </strong>{" "}
        The fork got its own copy of the files
        {!lacked
          ? ", without any that snapshots leave out, such as ignored ones."
          : lacked.length > 0
            ? ", without these:"
            : "."}
      </p>
      <Rows items={lacked ?? []} noun="path">
        {({ path, reason }) => <FileRow key={path} path={path} label={spaced(reason)} />}
      </Rows>
    </section>
  );
}
