import { keyFor, useAction } from "../state/actions.js";
import { useScope } from "../state/live.js";
import type { Run } from "../state/model.js";
import { isReverted, lastWriter } from "../state/reverts.js";
import { Button, Refused } from "../ui/controls.js";
import { RevertDialog, Reverted } from "./Revert.js";

/** Resume, Revert and the diff. Beside a `summary` they keep quiet, since nothing went wrong. */
export function Remedies({ turn, canResume, summary }: { turn: Run; canResume: boolean; summary?: string }) {
  const { live, showPanel, showDialog, goToLatest } = useScope();
  // A resume that fails before it changes anything still answers for the changes of the turn that it resumed.
  const writer = summary ? turn : (lastWriter(turn) ?? turn);
  const { turnId, revert, mayHaveWritten } = writer;
  const subject = writer === turn ? "this turn" : "the turn that this one resumed";
  const revertId = isReverted(writer) ? revert?.outcome?.revert_id : undefined;
  const action = useAction(`${live.transcript.running?.turnId} ${canResume} ${revert?.id}`);
  const style = summary ? ({ look: "quiet", class: "small" } as const) : {};

  const resume = () => live.api.startResume({}, keyFor(turn.turnId)).then(goToLatest);
  const confirmRevert = () => showDialog(() => <RevertDialog turn={writer} subject={subject} />);
  const undo = (id: string) => () => live.api.undoRevert(id, {}, keyFor(id));
  return (
    <>
      {revert && <Reverted revert={revert} subject={subject} />}
      {(summary || canResume || mayHaveWritten) && (
        <div class="actions">
          {summary && <small class="summary">{summary}</small>}
          {canResume && (
            <Button look="primary" icon="play" disabled={action.isBusy} onClick={() => action.run(resume)}>
              Resume
            </Button>
          )}
          {mayHaveWritten && (!isReverted(writer) || revert?.outcome?.error) && (
            <Button {...style} icon="undo" onClick={confirmRevert}>
              Revert
            </Button>
          )}
          {revertId && (
            <Button {...style} icon="retry" disabled={action.isBusy} onClick={() => action.run(undo(revertId))}>
              Undo revert
            </Button>
          )}
          {mayHaveWritten && (
            <Button {...style} look="quiet" icon="diff" onClick={() => showPanel({ tab: "changes", turnId })}>
              View changes
            </Button>
          )}
        </div>
      )}
      <Refused error={action.error} />
    </>
  );
}
