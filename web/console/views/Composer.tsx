import { ConnectionError, type Schemas } from "candor-client";
import { useEffect, useRef, useState } from "preact/hooks";
import { useAction, useNow, useShortcuts } from "../state/hooks.js";
import { useScope } from "../state/live.js";
import type { Run } from "../state/model.js";
import { encodeImage, sendPrompt } from "../state/prompts.js";
import { recall, remember } from "../state/storage.js";
import { duration, oneLine } from "../state/words.js";
import { Badge, Button, Dialog, Refused } from "../ui/controls.js";
import { Picture } from "../ui/Picture.js";
import { goToApproval } from "./ApprovalView.js";
import { Scenes } from "./Scenes.js";

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/** In base64, this stays under the server's limit on a request. */
const MAX_IMAGE_BYTES = 20 << 20;
const WHILE_BUSY = { queue: "Queue", steer: "Steer", interrupt: "Interrupt" };
const HINTS = {
  queue: "Queue a prompt for after this turn",
  steer: "Steer this turn before its next step",
  interrupt: "Cancel this turn and send instead",
};

export function Composer({ isDemo }: { isDemo: boolean }) {
  const { live } = useScope();
  const { running, queue, turns } = live.transcript;
  const draftName = `draft.${live.api.id}`;
  const [text, setText] = useState(() => recall("sessionStorage", draftName));
  const [images, setImages] = useState<File[]>([]);
  const [ifBusy, setIfBusy] = useState<keyof typeof WHILE_BUSY>("queue");
  const [isPicking, setPicking] = useState(false);
  const input = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  /** The last prompt whose reply was lost. Sent again unchanged, it keeps its key, and so cannot run twice. */
  const inDoubt = useRef<{ text: string; images: File[]; ifBusy: Schemas["IfBusy"]; key?: string }>();
  const [sending, stopping] = [useAction(), useAction()];

  useEffect(() => {
    if (matchMedia("(pointer: fine)").matches) input.current?.focus();
  }, []);
  useShortcuts({ "/": () => input.current?.focus(), a: goToApproval });

  const write = (next: string) => {
    setText(next);
    remember("sessionStorage", draftName, next);
  };
  const send = async () => {
    const last = inDoubt.current;
    const repeat = last?.text === text && last.images === images ? last : undefined;
    const if_busy = repeat?.ifBusy ?? (running ? ifBusy : "queue");
    try {
      await sendPrompt(
        live,
        { prompt: text, images: await Promise.all(images.map(encodeImage)), if_busy },
        repeat?.key,
      );
    } catch (error) {
      if (error instanceof ConnectionError) {
        inDoubt.current = { text, images, ifBusy: if_busy, key: error.lastKnown.idempotencyKey };
      }
      throw error;
    }
    inDoubt.current = undefined;
    // What was typed while it was on its way stays.
    const now = input.current?.value ?? text;
    write(now.startsWith(text) ? now.slice(text.length) : now);
    setImages((attached) => attached.filter((image) => !images.includes(image)));
  };
  const submit = (event: Event) => {
    event.preventDefault();
    if (text.trim()) sending.run(send);
  };
  const attach = (event: Event, files: FileList | null | undefined, hasText = false) => {
    if (!files?.length) return;
    // Cells copied from a spreadsheet come as text and as a picture, and the browser still has to paste the text.
    if (!hasText) event.preventDefault();
    const all = [...images, ...files];
    sending.run(async () => setImages(checked(all)));
  };
  const press = (event: KeyboardEvent) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
    if (event.key === "Escape") input.current?.blur();
  };
  const cancel = (turnId: string) => () => stopping.run(() => live.api.cancel(turnId));

  return (
    <div class="dock">
      {running && <Progress turn={running} onStop={cancel(running.turnId)} />}
      {[...queue].map(([turnId, { prompt }]) => (
        <div key={turnId} class="progress">
          <Badge tone="plain" label="Queued" />
          <span class="subject">{oneLine(prompt, 200)}</span>
          <Button look="quiet" class="small" onClick={cancel(turnId)}>
            Withdraw
          </Button>
        </div>
      ))}
      <Refused error={sending.error ?? stopping.error} />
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
              <li key={index}>
                <Picture blob={image} alt={image.name} />
                <Button
                  class="small"
                  icon="close"
                  label={`Remove ${image.name}`}
                  onClick={() => setImages(images.toSpliced(index, 1))}
                />
              </li>
            ))}
          </ul>
        )}
        <textarea
          ref={input}
          aria-label="Prompt"
          rows={1}
          placeholder={running ? HINTS[ifBusy] : "Tell the agent what to do"}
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
              onChange={(event) => setIfBusy(event.currentTarget.value as typeof ifBusy)}
            >
              {Object.entries(WHILE_BUSY).map(([value, label]) => (
                <option key={value} value={value}>
                  {label}
                </option>
              ))}
            </select>
          )}
          <Button look="primary" type="submit" icon="arrowUp" label="Send" disabled={!text.trim() || sending.isBusy} />
        </div>
      </form>
      {isPicking && (
        <Dialog title="Pick a scene" onClose={() => setPicking(false)}>
          <Scenes onPlayed={() => setPicking(false)} />
        </Dialog>
      )}
    </div>
  );
}

function checked(images: File[]): File[] {
  const other = images.find((image) => !IMAGE_TYPES.includes(image.type));
  if (other) throw new Error(`${other.name} is not a PNG, JPEG, GIF or WebP image.`);
  if (images.reduce((sum, image) => sum + image.size, 0) > MAX_IMAGE_BYTES) {
    throw new Error(`A prompt's images may have ${MAX_IMAGE_BYTES >> 20} MiB in all. Attach fewer, or smaller ones.`);
  }
  return images;
}

function Progress({ turn, onStop }: { turn: Run; onStop(): void }) {
  const isWaiting = useScope().live.transcript.approvals.size > 0;
  const seconds = Math.floor((useNow() - Date.parse(turn.beganAt)) / 1000);
  return (
    <div class="progress">
      {isWaiting ? (
        <button type="button" class="badge warn" onClick={goToApproval}>
          Waiting for your approval
        </button>
      ) : (
        <Badge tone="busy" label="Working" />
      )}
      <span class="subject">{duration(seconds * 1000)}</span>
      <Button class="small" icon="stop" onClick={onStop}>
        Stop
      </Button>
    </div>
  );
}
