import type { Approval, Schemas } from "candor-client";
import { useId, useState } from "preact/hooks";
import { useAction } from "../state/actions.js";
import { coverageOf } from "../state/calls.js";
import { useScope } from "../state/live.js";
import type { Call } from "../state/model.js";
import { revealed } from "../state/words.js";
import { Button, Fold, Refused, Sentence } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";
import { Patch } from "../ui/Patch.js";
import { Arguments, iconOf } from "./CallView.js";
import { Countdown, useIsUnread } from "./Waiting.js";

export function ApprovalView({ call, approval }: { call: Call; approval: NonNullable<Call["approval"]> }) {
  const { api } = useScope().live;
  const [feedback, setFeedback] = useState("");
  const action = useAction(feedback);
  const disabled = useIsUnread() || action.isBusy;
  const answer = (approved: boolean, scope: Schemas["ApprovalScope"]) => () =>
    action.run(() =>
      api.approve({ request_id: approval.request_id, approved, scope, feedback: feedback.trim() || undefined }),
    );
  const grants = grantsOf(approval);
  const id = useId();

  return (
    <section class="card approval" aria-label={`Approval for ${call.name} (${call.callId})`}>
      <header>
        <Icon name={iconOf(call.name)} />
        <strong>
          Allow <code>{call.name}</code>?
        </strong>
        <Countdown request={approval} otherwise="the call is denied" />
      </header>
      <What approval={approval} />
      <dl class="grants">
        {grants.map(({ scope, name, covers }) => (
          <div key={scope}>
            <dt>{`“Allow ${name}” covers:`}</dt>
            <dd id={id + scope}>
              <Sentence text={revealed(covers)} />
            </dd>
          </div>
        ))}
      </dl>
      <footer tabIndex={-1}>
        <Button look="primary" disabled={disabled} onClick={answer(true, "once")}>
          Allow once
        </Button>
        {grants.map(({ scope, name }) => (
          <Button key={scope} aria-describedby={id + scope} disabled={disabled} onClick={answer(true, scope)}>
            {`Allow ${name}`}
          </Button>
        ))}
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

/** The answers that also cover later calls, the narrower first. One that would cover nothing, or the same, is left out. */
function grantsOf(approval: Call["approval"]): { scope: Schemas["ApprovalScope"]; name: string; covers: string }[] {
  const [session, subcommand] = [coverageOf(approval, "session"), coverageOf(approval, "subcommand")];
  if (session === null) return [];
  const wide = {
    scope: "session",
    name: "for session",
    covers: session ?? "Commands made of the same programs, if the server can tell",
  } as const;
  const name = approval?.tool_call.tool_name === "web_fetch" ? "host" : "subcommand";
  return subcommand && subcommand !== session ? [{ scope: "subcommand", name, covers: subcommand }, wide] : [wide];
}
