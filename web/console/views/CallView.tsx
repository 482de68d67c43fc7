import { Fragment } from "preact";
import {
  callStatus,
  isClients,
  lapseOf,
  nameOf,
  refusalOf,
  subjectOf,
  taskOf,
  whatWasApproved,
} from "../state/calls.js";
import type { Call, Run } from "../state/model.js";
import { blockReason, revealed } from "../state/words.js";
import { Badge, Fold, Sentence } from "../ui/controls.js";
import { Icon, type IconName } from "../ui/Icon.js";
import { Output, Pre } from "../ui/Output.js";
import { Patch } from "../ui/Patch.js";
import { ApprovalView } from "./ApprovalView.js";
import { Blocks, Images } from "./Blocks.js";
import { FailureCard } from "./FailureCard.js";
import { QuestionOutcome, QuestionView } from "./QuestionView.js";
import { Survivors } from "./Survivors.js";
import { TaskLogs } from "./TaskLogs.js";

const ICONS: [RegExp, IconName][] = [
  [/^(bash_run|task_)/, "terminal"],
  [/^file_read$/, "file"],
  [/^file_/, "pencil"],
  [/^(glob_files|grep_search|search_tools)$/, "search"],
  [/^todo_/, "check"],
  [/^ask_user$/, "question"],
  [/^subagent$/, "fork"],
];

export const iconOf = (tool: string) => ICONS.find(([pattern]) => pattern.test(tool))?.[1] ?? "plug";

export function CallView({ call }: { call: Call }) {
  const { approval, answer, question, result, child } = call;
  if (approval && !answer) return <ApprovalView call={call} approval={approval} />;
  if (question && !result) return <QuestionView question={question} />;

  const status = callStatus(call);
  const task = taskOf(call);
  const refusal = refusalOf(call);
  const isAgents = !call.check && !isClients(call);
  const isLive = status.tone === "busy" && call.output !== "";
  const title = (
    <>
      <Icon name={call.check ? "check" : iconOf(call.name)} />
      <strong>{nameOf(call)}</strong>
      <code class="subject">{subjectOf(call)}</code>
      <Badge {...status} />
    </>
  );
  return (
    <div class="call">
      <Fold title={title}>
        {call.rawArguments ? <Pre class="output">{call.rawArguments}</Pre> : <Arguments values={call.arguments} />}
        {approval?.preview && <Patch patch={approval.preview} />}
        {answer?.approved && (
          <p class="remark">
            <Sentence text={whatWasApproved(call)} />
          </p>
        )}
        {task && <TaskLogs task={task} />}
        {result && !task && <Output text={result.display_result} />}
        {result && task && isAgents && (
          <Fold class="aside" title="What the agent was told">
            <Output text={result.display_result} />
          </Fold>
        )}
      </Fold>
      {answer?.feedback && !lapseOf(call) && <p class="note verbatim">Note to the agent: {answer.feedback}</p>}
      {refusal && <p class="note verbatim">{isAgents ? `The agent was told: ${refusal}` : refusal}</p>}
      <Survivors task={task} />
      {question && <QuestionOutcome call={call} />}
      {isLive && <Output text={call.output} isLive />}
      {result && <Images images={result.images} alt={`Image from ${call.name}`} />}
      {child && <Child run={child} />}
    </div>
  );
}

/** All of them, whole. */
export function Arguments({ values = {} }: { values?: Record<string, unknown> }) {
  return (
    <dl class="arguments">
      {Object.entries(values).map(([name, value]) => (
        <Fragment key={name}>
          <dt>{revealed(name)}</dt>
          <dd>
            <Pre>{revealed(typeof value === "string" ? value : JSON.stringify(value, null, 2))}</Pre>
          </dd>
        </Fragment>
      ))}
    </dl>
  );
}

/** Never folded away, since it may hold a call that waits for approval. */
function Child({ run }: { run: Run }) {
  const { ending } = run;
  return (
    <div class="child flow">
      <Blocks run={run} />
      {ending?.type === "SubagentFailed" && <FailureCard failure={ending.failure} subject="Subagent" />}
      {ending?.type === "TurnEnd" && ending.reason && <p class="remark">Stopped early. {blockReason(ending.reason)}</p>}
    </div>
  );
}
