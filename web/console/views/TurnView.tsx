import type { EventOf, Schemas } from "candor-client";
import { useMemo, useState } from "preact/hooks";
import { useAction } from "../state/hooks.js";
import { useScope } from "../state/live.js";
import type { Run } from "../state/model.js";
import { blockReason, compact, duration, plural, revealed } from "../state/words.js";
import { Button, Refused } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";
import { Pre } from "../ui/Output.js";
import { Blocks, PromptView } from "./Blocks.js";
import { EffectsView, FailureCard } from "./FailureCard.js";
import { LeftOut } from "./Inspector.js";
import { NotUndone } from "./Ledger.js";
import { RevertDialog } from "./RevertDialog.js";

interface Props {
  turn: Run;
  canResume: boolean;
}

export function TurnView({ turn, canResume }: Props) {
  return useMemo(
    () => (
      <article class={`turn flow ${turn.isWithdrawn ? "withdrawn" : ""}`}>
        {turn.isResumed ? (
          <p class="divider">Resumed</p>
        ) : (
          <PromptView
            text={turn.prompt}
            images={turn.images}
            caption={turn.isWithdrawn ? "Cancelled before it ran" : ""}
          />
        )}
        <Blocks run={turn} />
        {(!turn.isWithdrawn || canResume) && <Ending turn={turn} canResume={canResume} />}
      </article>
    ),
    [turn, turn.revision, canResume],
  );
}

function Ending({ turn, canResume }: Props) {
  const { ending, turnId } = turn;
  if (ending?.type === "Error") {
    return (
      <FailureCard failure={ending} subject="Turn" turnId={turnId}>
        <Remedies turn={turn} canResume={canResume} />
      </FailureCard>
    );
  }
  if (ending?.type !== "TurnEnd") return null;
  if (ending.completion_status === "completed") {
    return (
      <>
        {ending.output != null && <Pre class="output">{JSON.stringify(ending.output, null, 2)}</Pre>}
        <Remedies turn={turn} canResume={false} summary={summaryOf(turn, ending)} />
      </>
    );
  }
  return (
    <section class="card failure warn" aria-label={`Blocked ${turnId}`}>
      <header>
        <span class="mark">
          <Icon name="stop" />
        </span>
        <div>
          <h2>The turn stopped early</h2>
          <p>{blockReason(ending.reason)}</p>
        </div>
      </header>
      <EffectsView effects={ending.effects} turnId={turnId} />
      <Remedies turn={turn} canResume={canResume} />
    </section>
  );
}

function summaryOf(turn: Run, { timestamp, usage, denied_calls }: EventOf<"TurnEnd">): string {
  const parts = [
    `Completed in ${duration(Date.parse(timestamp) - Date.parse(turn.beganAt))}`,
    `${compact(usage.input_tokens)} tokens in, ${compact(usage.output_tokens)} out`,
    denied_calls > 0 && `${plural(denied_calls, "call")} denied`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** Resume, Revert and the diff. Beside a `summary` they keep quiet, since nothing went wrong. */
function Remedies({ turn, canResume, summary }: Props & { summary?: string }) {
  const { live, showPanel } = useScope();
  const [isConfirming, setConfirming] = useState(false);
  const [leftOut, setLeftOut] = useState<Schemas["LeftOutPath"][]>([]);
  const action = useAction();
  const { revert, mayHaveWritten, turnId } = turn;
  const style = summary ? ({ look: "quiet", class: "small" } as const) : {};
  const showChanges = () => showPanel({ tab: "changes", turnId });

  return (
    <>
      {revert && <Reverted revert={revert} leftOut={leftOut} />}
      {(summary || canResume || mayHaveWritten) && (
        <div class="actions">
          {summary && <small class="summary">{summary}</small>}
          {canResume && (
            <Button
              look="primary"
              icon="play"
              disabled={action.isBusy}
              onClick={() => action.run(() => live.api.startResume())}
            >
              Resume
            </Button>
          )}
          {mayHaveWritten && (!revert || revert.outcome?.error) && (
            <Button {...style} icon="undo" onClick={() => setConfirming(true)}>
              Revert
            </Button>
          )}
          {mayHaveWritten && (
            <Button {...style} look="quiet" icon="diff" onClick={showChanges}>
              View changes
            </Button>
          )}
        </div>
      )}
      <Refused error={action.error} />
      {isConfirming && (
        <RevertDialog
          turnId={turnId}
          onReverted={(reply) => setLeftOut(reply.left_out)}
          onClose={() => setConfirming(false)}
        />
      )}
    </>
  );
}

function Reverted({ revert, leftOut }: { revert: NonNullable<Run["revert"]>; leftOut: Schemas["LeftOutPath"][] }) {
  const { error, skipped = [] } = revert.outcome ?? {};
  const isPartial = Boolean(error) || skipped.length > 0 || leftOut.some((each) => each.edited);
  return (
    <div class="undone" role="status">
      <p class="with-icon">
        <Icon name="undo" />
        <strong>{isPartial ? "Only some files were put back." : "This turn's changes to files were reverted."}</strong>
      </p>
      {error && <p>{error}</p>}
      {skipped.length > 0 && (
        <p>Left alone, because someone else saved or changed them: {skipped.map(revealed).join(", ")}</p>
      )}
      <NotUndone calls={revert.event.not_undone} />
      <LeftOut paths={leftOut} />
    </div>
  );
}
