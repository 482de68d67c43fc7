// What is under way, above the prompt: the running turn, and the prompts that wait behind it.

import { useEffect } from "preact/hooks";
import { useAction } from "../state/actions.js";
import { useNow } from "../state/hooks.js";
import { useScope } from "../state/live.js";
import type { Run } from "../state/model.js";
import { duration, oneLine, plural, WAITS } from "../state/words.js";
import { Badge, Button, Dialog, Refused, Rows } from "../ui/controls.js";
import { useGoToWaiting } from "./Waiting.js";

export function Progress({ turn }: { turn: Run }) {
  const { live, showDialog } = useScope();
  const { waitsFor, queue } = live.transcript;
  const action = useAction();
  const goToWaiting = useGoToWaiting();
  const seconds = Math.floor((useNow() - Date.parse(turn.beganAt)) / 1000);
  const stop = () =>
    queue.size > 0 ? showDialog(() => <StopDialog turn={turn} />) : action.run(() => live.api.cancel(turn.turnId));
  return (
    <>
      <div class="progress">
        {waitsFor ? (
          <button type="button" class="badge warn" data-repeats onClick={goToWaiting}>
            {WAITS[waitsFor].progress}
          </button>
        ) : (
          <Badge tone="busy" label="Working" />
        )}
        <span class="subject">{duration(seconds * 1000)}</span>
        <Button class="small" icon="stop" disabled={action.isBusy} onClick={stop}>
          Stop
        </Button>
      </div>
      <Refused error={action.error} />
    </>
  );
}

function StopDialog({ turn }: { turn: Run }) {
  const { live, showDialog } = useScope();
  const action = useAction();
  const close = () => showDialog(undefined);
  useEffect(() => {
    if (turn.ending) close();
  }, [turn.ending]);
  const queued = [...live.transcript.queue];
  return (
    <Dialog title="Stop this turn?" onClose={close}>
      <p>This also cancels {plural(queued.length, "queued prompt")}. The transcript keeps the text of each.</p>
      <Rows items={queued} noun="prompt">
        {([turnId, { prompt }]) => <li key={turnId}>{oneLine(prompt, 200)}</li>}
      </Rows>
      <Refused error={action.error} />
      <footer>
        <Button onClick={close}>Keep going</Button>
        <Button
          look="danger"
          disabled={action.isBusy}
          onClick={() => action.run(() => live.api.cancel(turn.turnId).then(close))}
        >
          Stop all
        </Button>
      </footer>
    </Dialog>
  );
}

export function Queue() {
  const { api, transcript } = useScope().live;
  const { queue } = transcript;
  const action = useAction(queue.size);
  return queue.size === 0 ? null : (
    <>
      <ul class="queue" aria-label="Queued prompts">
        {[...queue].map(([turnId, { prompt }], index) => (
          <li key={turnId} class="progress">
            <Badge tone="plain" label={queue.size > 1 ? `Queued ${index + 1} of ${queue.size}` : "Queued"} />
            <span class="subject">{oneLine(prompt, 200)}</span>
            <Button
              look="quiet"
              class="small"
              disabled={action.isBusy}
              onClick={() => action.run(() => api.cancel(turnId))}
            >
              Withdraw
            </Button>
          </li>
        ))}
      </ul>
      <Refused error={action.error} />
    </>
  );
}
