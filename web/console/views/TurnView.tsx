import type { EventOf } from "candor-client";
import { useMemo } from "preact/hooks";
import { useScope } from "../state/live.js";
import type { Run } from "../state/model.js";
import { lastWriter } from "../state/reverts.js";
import { blockReason, compact, duration, oneLine, plural } from "../state/words.js";
import { Fold } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";
import { Pre } from "../ui/Output.js";
import { Blocks, PromptView } from "./Blocks.js";
import { EffectsView, FailureCard } from "./FailureCard.js";
import { Remedies } from "./Remedies.js";

interface Props {
  turn: Run;
  canResume: boolean;
}

export function TurnView({ turn, canResume }: Props) {
  const { backgroundRevision, running } = useScope().live.transcript;
  return useMemo(
    () => (
      <article class={`turn flow ${turn.isWithdrawn ? "withdrawn" : turn.isSetAside ? "set-aside" : ""}`}>
        {turn.isSetAside && !turn.isWithdrawn && (
          <p class="remark">Set aside by a restore: the model no longer sees this turn.</p>
        )}
        <Opening turn={turn} />
        <Blocks run={turn} />
        {(!turn.isWithdrawn || canResume) && <Ending turn={turn} canResume={canResume} />}
      </article>
    ),
    // Its ending also shows what happened later: a task's end, and a revert of the turn that it resumed.
    [turn, turn.revision, canResume, backgroundRevision, lastWriter(turn)?.revision, running],
  );
}

function Opening({ turn: { prompt, images, isResumed, isWoken, isWithdrawn } }: { turn: Run }) {
  if (isResumed || isWoken) return <p class="divider">{isResumed ? "Resumed" : "A background task ended"}</p>;
  if (!isWithdrawn) return <PromptView text={prompt} images={images} />;
  const title = (
    <>
      <strong>Cancelled before it ran</strong>
      <span class="subject">{oneLine(prompt, 160)}</span>
    </>
  );
  return (
    <Fold class="aside" title={title}>
      <PromptView text={prompt} images={images} />
    </Fold>
  );
}

function Ending({ turn, canResume }: Props) {
  const { ending, turnId } = turn;
  if (ending?.type === "Error") {
    return (
      <FailureCard failure={ending} subject="Turn" turnId={turnId} canResume={canResume}>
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
      <EffectsView effects={ending.effects} turnId={turnId} canResume={canResume} />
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
