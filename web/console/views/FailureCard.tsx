import { type Effects, type Failure, retryOf } from "candor-client";
import type { ComponentChildren } from "preact";
import { failureText } from "../state/problems.js";
import { failureTitle, plural, VERDICTS } from "../state/words.js";
import { CopyButton } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";
import { Ledger } from "./Ledger.js";

interface Props {
  failure: Failure;
  subject: "Turn" | "Subagent";
  turnId?: string;
  /** Whether the card has a Resume. Only then does it advise one. */
  canResume?: boolean;
  /** What can be done about it. */
  children?: ComponentChildren;
}

/** The cause, what may already have happened, and whether a retry is safe. */
export function FailureCard({ failure, subject, turnId, canResume = false, children }: Props) {
  const { code, origin, provider, trace_id } = failure;
  const facts = [
    code,
    origin.tool_name ? `${origin.stage}: ${origin.tool_name}` : origin.stage,
    provider?.status && `HTTP ${provider.status}`,
    provider && plural(provider.attempts, "attempt"),
    provider?.request_id,
  ];
  return (
    <section
      class={`card failure ${code === "cancelled" ? "plain" : "bad"}`}
      aria-label={`${subject} failure ${trace_id}`}
    >
      <header>
        <span class="mark">
          <Icon name={code === "cancelled" ? "stop" : "alert"} />
        </span>
        <div>
          <h2>{failureTitle(code)}</h2>
          <p>{failureText(failure.error, canResume)}</p>
        </div>
      </header>
      <EffectsView effects={failure.effects} turnId={turnId} canResume={canResume} />
      {children}
      <footer>
        <span>{facts.filter(Boolean).join(" · ")}</span>
        <span class="trace">
          trace {trace_id}
          <CopyButton text={trace_id} label="Copy the trace id" />
        </span>
      </footer>
    </section>
  );
}

export function EffectsView(props: { effects: Effects; turnId?: string; canResume: boolean }) {
  const { effects, turnId, canResume } = props;
  const verdict = VERDICTS[retryOf(effects)];
  const { emitted, started } = effects.tool_calls;
  return (
    <>
      <div class={`verdict ${verdict.tone}`}>
        <Icon name={verdict.tone === "good" ? "check" : "alert"} />
        <p>
          <strong>{verdict.label}.</strong> {verdict.why}
          {canResume && verdict === VERDICTS.unsafe && " Resume instead."}
          {effects.still_running && " A process of this session may have outlived the turn."}
        </p>
      </div>
      {emitted > 0 && (
        <div>
          <h3>
            What already happened
            <small>{`${plural(emitted, "call")} · ${started} started`}</small>
          </h3>
          <Ledger calls={effects.calls} total={emitted} turnId={turnId} />
        </div>
      )}
    </>
  );
}
