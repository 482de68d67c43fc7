// A revert: what it will do, what it did, and its undo.

import type { EventOf, Schemas } from "candor-client";
import { useEffect, useState } from "preact/hooks";
import { keyFor } from "../state/actions.js";
import { useDialogAction } from "../state/dialogs.js";
import { useLoad } from "../state/hooks.js";
import { useScope } from "../state/live.js";
import type { Revert, Run } from "../state/model.js";
import { hadOutage, isPartial, lastWriter } from "../state/reverts.js";
import { Button, Dialog, Dismiss, Refused, Rows } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";
import { NotUndone } from "./Ledger.js";
import { FileRow, LeftOut } from "./LeftOut.js";

const UNDOING: Record<Schemas["Change"], string> = {
  added: "will be deleted",
  modified: "will be put back",
  deleted: "will be brought back",
};

export function RevertDialog({ turn, subject }: { turn: Run; subject: string }) {
  const { live, showDialog } = useScope();
  const { turnId, revert, saved } = turn;
  const close = () => showDialog(undefined);
  const diff = useLoad(() => live.api.diff(turnId), turnId);
  const isRunning = Boolean(live.transcript.running);
  const action = useDialogAction("Reverting the files", close, isRunning);
  // Once the journal has a newer revert, by this tab or another, there is nothing left to ask.
  const [last] = useState(revert);
  useEffect(() => {
    if (revert !== last) close();
  }, [revert]);

  const files = diff.value?.files ?? [];
  return (
    <Dialog title={`Revert ${subject}?`} onClose={close}>
      {diff.value && (
        <p>
          {files.length === 0
            ? "The turn changed no file that snapshots hold, so there is nothing to put back."
            : "These files go back to how they were before the turn, whoever changed them while it ran. If one has changed since it ended, nothing is touched. You can undo the revert."}{" "}
          What a command did anywhere else stays done.
        </p>
      )}
      {files.length > 0 && hadOutage(turn) && (
        <p class="caution">
          The server went down during this turn. Edits that you made by hand before it was back count as the turn's, and
          are taken back too.
        </p>
      )}
      <Rows items={files} noun="file">
        {({ path, change }) => (
          <FileRow
            key={path}
            path={path}
            label={saved.has(path) ? "saved by a client, so stays" : (UNDOING[change] ?? change)}
          />
        )}
      </Rows>
      <LeftOut paths={diff.value?.left_out ?? []} />
      {lastWriter(turn.resumedFrom) && <p>It resumed an earlier turn, which has a Revert of its own.</p>}
      {isRunning && <p class="caution">Files cannot be put back while a turn runs. Wait for it to end, or stop it.</p>}
      <Refused error={action.error ?? diff.error} />
      <footer>
        <Dismiss action={action} onClick={close} />
        <Button
          look="primary"
          icon="undo"
          disabled={action.isBusy || isRunning || files.length === 0}
          onClick={() => action.run(() => live.api.revert(turnId, keyFor(turnId, last?.id ?? 0)))}
        >
          Revert files
        </Button>
      </footer>
    </Dialog>
  );
}

export function Reverted({ revert, subject }: { revert: Revert; subject: string }) {
  const { outcome, isUndone, notUndone } = revert;
  return (
    <div class="undone" role="status">
      <p class="with-icon">
        <Icon name="undo" />
        <strong>{headlineOf(revert, subject)}</strong>
      </p>
      {outcome && <NotRestored outcome={outcome} />}
      {!isUndone && <NotUndone calls={notUndone} />}
    </div>
  );
}

function headlineOf({ outcome, isUndone, parent }: Revert, subject: string): string {
  if (!parent.mayHaveWritten) return "Reverted, though it had changed no file.";
  if (!outcome) return "The files are being put back…";
  if (isPartial(outcome)) return isUndone ? "The revert was only partly undone." : "Only some files were put back.";
  return isUndone ? "The revert was undone, and the files are back." : `What ${subject} did to files was reverted.`;
}

/** All that a revert, a restore or an undo did not put back, by name. */
export function NotRestored({ outcome: { error, skipped, left_out = [] } }: { outcome: EventOf<"FilesRestored"> }) {
  return (
    <>
      {error && <p>{error}</p>}
      {skipped.length > 0 && (
        <div class="caution">
          <p>
            Left alone, because someone else saved or changed them, they cannot be written, or they may be the only copy
            of something:
          </p>
          <Rows items={skipped} noun="file">
            {(path) => <FileRow key={path} path={path} label="not put back" />}
          </Rows>
        </div>
      )}
      <LeftOut paths={left_out} />
    </>
  );
}
