import type { Approval, Schemas } from "candor-client";
import { useState } from "preact/hooks";
import { useAction } from "../state/actions.js";
import { coverageOf } from "../state/calls.js";
import { useElapsed, useNow } from "../state/hooks.js";
import { useScope } from "../state/live.js";
import type { Call } from "../state/model.js";
import { duration } from "../state/words.js";
import { Button, Fold, Refused } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";
import { Patch } from "../ui/Patch.js";
import { Arguments, iconOf } from "./CallView.js";

/** A click that comes sooner than this after an approval appeared was meant for whatever was there before. */
const UNREAD_MS = 600;

/** Moves the keyboard to the first approval, one Tab short of its buttons, so that no stray key answers it. */
export function useGoToApproval(): () => void {
  const { showPanel } = useScope();
  return () => {
    const card = document.querySelector<HTMLElement>(".approval");
    if (!card) return;
    const go = () => {
      card.scrollIntoView({ block: "nearest" });
      card.querySelector<HTMLElement>("footer")?.focus();
    };
    if (card.checkVisibility()) return go();
    // With little room, a panel takes the place of the transcript.
    showPanel(undefined);
    requestAnimationFrame(go);
  };
}

export function ApprovalView({ call, approval }: { call: Call; approval: NonNullable<Call["approval"]> }) {
  const { api } = useScope().live;
  const [feedback, setFeedback] = useState("");
  const action = useAction(feedback);
  const disabled = !useElapsed(UNREAD_MS) || action.isBusy;
  const answer = (approved: boolean, scope: Schemas["ApprovalScope"]) => () =>
    action.run(() =>
      api.approve({ request_id: approval.request_id, approved, scope, feedback: feedback.trim() || undefined }),
    );
  const coverage = coverageOf(approval, "session");

  return (
    <section class="card approval" aria-label={`Approval for ${call.name} (${call.callId})`}>
      <header>
        <Icon name={iconOf(call.name)} />
        <strong>
          Allow <code>{call.name}</code>?
        </strong>
        <Countdown until={Date.parse(approval.timestamp) + approval.timeout_seconds * 1000} />
      </header>
      <What approval={approval} />
      <footer tabIndex={-1}>
        <Button look="primary" disabled={disabled} onClick={answer(true, "once")}>
          Allow once
        </Button>
        {coverage !== null && (
          <Button
            title={coverage ?? "Commands made of the same programs, if the server can tell"}
            disabled={disabled}
            onClick={answer(true, "session")}
          >
            Allow for session
          </Button>
        )}
        <Button disabled={disabled} onClick={answer(false, "once")}>
          Deny
        </Button>
        <input
          aria-label="Note to the agent"
          placeholder="Note to the agent (optional)"
          value={feedback}
          onInput={(event) => setFeedback(event.currentTarget.value)}
        />
      </footer>
      <Refused error={action.error} />
    </section>
  );
}

/** A preview may be cut short, so the exact arguments are always within reach. */
function What({ approval: { preview, tool_call } }: { approval: Approval }) {
  if (!preview) return <Arguments values={tool_call.arguments} />;
  return (
    <>
      <Patch patch={preview} />
      <Fold class="aside" title="Exact arguments">
        <Arguments values={tool_call.arguments} />
      </Fold>
    </>
  );
}

function Countdown({ until }: { until: number }) {
  const left = Math.max(0, Math.round((until - useNow()) / 1000));
  return <small title="With no answer by then, the call is denied">{duration(left * 1000)} left</small>;
}
