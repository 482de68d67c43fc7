import { type CallEffect, reachOf, stateOf } from "candor-client";
import { useState } from "preact/hooks";
import { useAction } from "../state/actions.js";
import { effectStatus, nameOf, subjectOf } from "../state/calls.js";
import { useScope } from "../state/live.js";
import type { Call } from "../state/model.js";
import { KINDS, plural, REACHES } from "../state/words.js";
import { Badge, Button, Refused } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";
import { iconOf } from "./CallView.js";

const ROWS_AT_FIRST = 8;

/** The calls in doubt come first, then those that can change something. */
const rank = (call: CallEffect) => {
  const state = stateOf(call);
  if (state === "unknown" || state === "started") return 0;
  return state === "completed" && call.kind !== "read" ? 1 : 2;
};

/** The list's own name for a tool stands, since it hides one that the model made up. */
const labelOf = (effect: CallEffect, call?: Call) =>
  call ? nameOf({ ...call, name: effect.tool_name }) : effect.tool_name;

/** How far each call got. A failure holds no arguments, so those come from the transcript. */
export function Ledger({
  calls,
  total = calls.length,
  turnId,
}: {
  calls: CallEffect[];
  total?: number;
  turnId?: string;
}) {
  const { transcript, api } = useScope().live;
  const [all, setAll] = useState<CallEffect[]>();
  const rows = (all ?? calls).toSorted((a, b) => rank(a) - rank(b)).slice(0, all ? undefined : ROWS_AT_FIRST);
  const action = useAction();
  const showAll = async () => setAll(turnId && total > calls.length ? (await api.turn(turnId)).effects.calls : calls);
  return (
    <>
      <ul class="ledger">
        {rows.map((call) => (
          <li key={call.call_id}>
            <Icon name={iconOf(call.tool_name)} />
            <strong>{labelOf(call, transcript.calls.get(call.call_id))}</strong>
            <code class="subject">{subjectOf(transcript.calls.get(call.call_id))}</code>
            <small>
              {call.agent_id && "subagent · "}
              {KINDS[call.kind] ?? call.kind}
            </small>
            <Badge {...effectStatus(call, transcript.calls.get(call.call_id))} />
            {call.reach && <span class={`reach ${REACHES[reachOf(call)].tone}`}>{REACHES[reachOf(call)].label}</span>}
          </li>
        ))}
      </ul>
      {!all && rows.length < total && (
        <Button look="quiet" class="small more" onClick={() => action.run(showAll)}>
          {`Show ${plural(total - rows.length, "more call")}`}
        </Button>
      )}
      {all && rows.length < total && (
        <p class="remark">The transcript has {plural(total - rows.length, "more call")}.</p>
      )}
      <Refused error={action.error} />
    </>
  );
}

export function NotUndone({ calls }: { calls: CallEffect[] }) {
  return calls.length === 0 ? null : (
    <>
      <p>
        <strong>Not undone:</strong> whatever {calls.length === 1 ? "this call" : "these calls"} did outside the
        workspace's files.
      </p>
      <Ledger calls={calls} />
    </>
  );
}
