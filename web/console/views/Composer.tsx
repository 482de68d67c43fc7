import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { useAction } from "../state/actions.js";
import { useShortcuts } from "../state/hooks.js";
import { useScope } from "../state/live.js";
import {
  type Attachment,
  blobOf,
  IMAGE_TYPES,
  type Outbox,
  type Outgoing,
  readImages,
  useDraft,
} from "../state/prompts.js";
import { oneLine, plural } from "../state/words.js";
import { Badge, Button, Dialog, Refused } from "../ui/controls.js";
import { hasKeyboard, sendsText } from "../ui/focus.js";
import { Picture } from "../ui/Picture.js";
import { Progress, Queue } from "./Progress.js";
import { Scenes } from "./Scenes.js";
import { useGoToWaiting } from "./Waiting.js";

type IfBusy = Outgoing["ifBusy"];

const WHILE_BUSY: Record<IfBusy, { label: string; hint: string }> = {
  queue: { label: "Queue", hint: "Queue a prompt for after this turn" },
  steer: { label: "Steer", hint: "Steer this turn before its next step" },
  interrupt: { label: "Interrupt", hint: "Cancel this turn and send instead" },
};

export function Composer({ outbox, isDemo }: { outbox: Outbox; isDemo: boolean }) {
  const { live, goToLatest } = useScope();
  const { running, queue, turns, questions } = live.transcript;
  const [{ text, images }, editDraft] = useDraft(live.api.id);
  // The choice is about one turn, so it never carries over to the next.
  const [choice, setChoice] = useState<{ ifBusy: IfBusy; turnId: string }>();
  const ifBusy = running && choice?.turnId === running.turnId ? choice.ifBusy : "queue";
  const [isPicking, setPicking] = useState(false);
  const input = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const attaching = useAction();
  const canSend = text.trim() !== "" && !outbox.sending && !attaching.isBusy;

  useEffect(() => {
    if (hasKeyboard()) input.current?.focus();
  }, []);
  useShortcuts({ "/": () => input.current?.focus(), a: useGoToWaiting() });

  const edit: typeof editDraft = (change) => {
    editDraft(change);
    attaching.clearError();
    outbox.clearError();
  };
  const write = (next: string) => {
    edit(() => ({ text: next }));
    if (!next) outbox.abandon();
  };
  const submit = (event: Event) => {
    event.preventDefault();
    if (!canSend) return;
    edit(() => ({ text: "", images: [] }));
    outbox.start({ text, images, ifBusy });
    goToLatest();
  };
  const attach = (event: Event, files: FileList | null | undefined, hasText = false) => {
    if (!files?.length) return;
    // Cells copied from a spreadsheet come as text and as a picture, and the browser still has to paste the text.
    if (!hasText) event.preventDefault();
    attaching.run(async () => {
      const added = await readImages([...files], images);
      edit((draft) => ({ images: [...draft.images, ...added] }));
    });
  };
  const press = (event: KeyboardEvent) => {
    if (sendsText(event)) submit(event);
    if (event.key === "Escape") input.current?.blur();
  };

  return (
    <div class="dock">
      {running && <Progress key={running.turnId} turn={running} />}
      <Queue />
      {outbox.sending && (
        <div class="progress sending">
          <Badge tone="busy" label="Sending" />
          <span class="subject">{oneLine(outbox.sending.text, 200)}</span>
        </div>
      )}
      {ifBusy === "interrupt" && queue.size > 0 && (
        <p class="caution">To interrupt also cancels {plural(queue.size, "queued prompt")}.</p>
      )}
      {questions.size > 0 && text.trim() && ifBusy !== "interrupt" && (
        <p class="caution">A prompt does not answer the agent's question. The question has a box of its own.</p>
      )}
      <Refused error={attaching.error ?? outbox.error} />
      <form
        class="composer"
        onSubmit={submit}
        onPaste={(event) =>
          attach(event, event.clipboardData?.files, event.clipboardData?.types.includes("text/plain"))
        }
        onDragOver={(event) => event.preventDefault()}
        onDrop={(event) => attach(event, event.dataTransfer?.files)}
      >
        {images.length > 0 && (
          <ul class="pictures">
            {images.map((image, index) => (
              <Attached
                key={index}
                image={image}
                onRemove={() => edit(() => ({ images: images.toSpliced(index, 1) }))}
              />
            ))}
          </ul>
        )}
        <textarea
          ref={input}
          aria-label="Prompt"
          rows={1}
          placeholder={running ? WHILE_BUSY[ifBusy].hint : "Tell the agent what to do"}
          value={text}
          onInput={(event) => write(event.currentTarget.value)}
          onKeyDown={press}
        />
        <div class="tools">
          <input
            ref={picker}
            type="file"
            hidden
            multiple
            accept={IMAGE_TYPES.join()}
            onChange={(event) => {
              attach(event, event.currentTarget.files);
              event.currentTarget.value = "";
            }}
          />
          <Button look="quiet" icon="image" label="Attach images" onClick={() => picker.current?.click()} />
          {isDemo && turns.size > 0 && (
            <Button look="quiet" icon="play" onClick={() => setPicking(true)}>
              Scenes
            </Button>
          )}
          <span class="apart" />
          {running && (
            <select
              aria-label="While a turn runs"
              value={ifBusy}
              onChange={(event) => setChoice({ ifBusy: event.currentTarget.value as IfBusy, turnId: running.turnId })}
            >
              {Object.entries(WHILE_BUSY).map(([value, { label }]) => (
                <option key={value} value={value}>
                  {label}
                </option>
              ))}
            </select>
          )}
          <Button look="primary" type="submit" icon="arrowUp" label="Send" disabled={!canSend} />
        </div>
      </form>
      {isPicking && (
        <Dialog title="Pick a scene" onClose={() => setPicking(false)}>
          <Scenes outbox={outbox} onPicked={() => setPicking(false)} />
        </Dialog>
      )}
    </div>
  );
}

function Attached({ image, onRemove }: { image: Attachment; onRemove(): void }) {
  return (
    <li>
      <Picture blob={useMemo(() => blobOf(image), [image])} alt={image.name} />
      <Button class="small" icon="close" label={`Remove ${image.name}`} onClick={onRemove} />
    </li>
  );
}
