// A question of the model's: while it is open, and what came of it.

import type { EventOf } from "candor-client";
import { useRef, useState } from "preact/hooks";
import { useAction } from "../state/actions.js";
import { questionOutcome } from "../state/calls.js";
import { useScope } from "../state/live.js";
import type { Call } from "../state/model.js";
import { recall, remember } from "../state/storage.js";
import { revealed } from "../state/words.js";
import { Button, Refused } from "../ui/controls.js";
import { sendsText } from "../ui/focus.js";
import { Icon } from "../ui/Icon.js";
import { Countdown, useIsUnread } from "./Waiting.js";

const draftName = (sessionId: string, callId: string) => `${sessionId}.answer.${callId}`;

export function QuestionView({ question }: { question: EventOf<"QuestionAsked"> }) {
  const { api } = useScope().live;
  const { call_id, options } = question;
  const [text, setText] = useState(() => recall<string>(draftName(api.id, call_id)) ?? "");
  const action = useAction(text);
  const disabled = useIsUnread() || action.isBusy;
  const box = useRef<HTMLTextAreaElement>(null);
  const typed = text.trim();

  const write = (next: string) => {
    remember(draftName(api.id, call_id), next || undefined);
    setText(next);
  };
  const send = (answer: string, declined = false) =>
    action.run(() => api.answerQuestion({ call_id, answer, declined }));
  const sendTyped = () => (typed ? send(typed) : box.current?.focus());
  const press = (event: KeyboardEvent) => {
    if (!sendsText(event)) return;
    event.preventDefault();
    if (!disabled) sendTyped();
  };

  return (
    <section class="card approval question" aria-label={`Question (${call_id})`}>
      <header>
        <Icon name="question" />
        <strong>The agent asks</strong>
        <Countdown request={question} otherwise="the agent goes on without one" />
      </header>
      <p class="verbatim">{question.question}</p>
      <footer tabIndex={-1}>
        {options.length > 0 && (
          <div class="options">
            {options.map((option, index) => (
              <Button key={index} disabled={disabled} onClick={() => send(option)}>
                {revealed(option)}
              </Button>
            ))}
          </div>
        )}
        <textarea
          ref={box}
          aria-label="Your answer"
          rows={1}
          placeholder={options.length > 0 ? "Or answer in your own words" : "Your answer"}
          value={text}
          onInput={(event) => write(event.currentTarget.value)}
          onKeyDown={press}
        />
        <Button look="primary" disabled={disabled} onClick={sendTyped}>
          Answer
        </Button>
        <Button
          title="The agent goes on without an answer. What you have typed is your reason."
          disabled={disabled}
          onClick={() => send(typed, true)}
        >
          Decline
        </Button>
      </footer>
      <Refused error={action.error} />
    </section>
  );
}

/** The words that closed a question. One that closed while the person was typing leaves them their text. */
export function QuestionOutcome({ call }: { call: Call }) {
  const { api } = useScope().live;
  const outcome = questionOutcome(call);
  const draft = recall<string>(draftName(api.id, call.callId))?.trim();
  return (
    <>
      {outcome?.words && (
        <p class="note verbatim">{`${outcome.kind === "declined" ? "Reason" : "Answer"}: ${outcome.words}`}</p>
      )}
      {draft && (outcome?.kind === "timeout" || outcome?.kind === "turn_ended") && (
        <p class="note verbatim">Typed here, and not sent: {draft}</p>
      )}
    </>
  );
}
