import type { ImageRef } from "candor-client";
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { useLoad } from "../state/hooks.js";
import { useScope } from "../state/live.js";
import type { Block, Note, Retry, Run } from "../state/model.js";
import { duration, exact, oneLine, plural, spaced } from "../state/words.js";
import { Button, Fold, Sentence } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";
import { Markdown } from "../ui/Markdown.js";
import { Picture } from "../ui/Picture.js";
import { CallView } from "./CallView.js";
import { Forked, Restored, RestoreUndone } from "./Restore.js";

const BLOCKS_AT_FIRST = 150;
const LONG_PROMPT_CHARS = 500;
const LONG_PROMPT_LINES = 12;

/** Draws the end of a long list, and the rest on request. What has been drawn stays. */
export function Recent<Item>(props: {
  items: Item[];
  atFirst: number;
  noun: string;
  /** What must be drawn, however early it is. */
  mustShow?(item: Item): boolean;
  children(item: Item): ComponentChildren;
}) {
  const { items, atFirst, mustShow } = props;
  const [from, setFrom] = useState(() => {
    const needed = mustShow ? items.findIndex(mustShow) : -1;
    return Math.max(0, Math.min(items.length - atFirst, needed < 0 ? items.length : needed));
  });
  return (
    <>
      {from > 0 && (
        <Button look="quiet" class="small more" data-repeats onClick={() => setFrom(Math.max(0, from - atFirst * 2))}>
          {`Show earlier ${props.noun} (${exact(from)})`}
        </Button>
      )}
      {items.slice(from).map(props.children)}
    </>
  );
}

const isUnderWay = (block: Block) =>
  block.kind === "call" && !block.isAbandoned && (!block.result || Boolean(block.child && !block.child.ending));

export function Blocks({ run }: { run: Run }) {
  return (
    <Recent items={run.blocks} atFirst={BLOCKS_AT_FIRST} noun="steps" mustShow={isUnderWay}>
      {(block) => <BlockView key={block.id} block={block} />}
    </Recent>
  );
}

export function BlockView({ block }: { block: Block }) {
  const { backgroundRevision, history, running } = useScope().live.transcript;
  return useMemo(() => {
    switch (block.kind) {
      case "text":
        return <Markdown text={block.text} />;
      case "thinking":
        return <Thinking text={block.text} />;
      case "call":
        return <CallView call={block} />;
      case "retry":
        return <RetryView retry={block} />;
      case "note":
        return <NoteView note={block} />;
    }
  }, [block, block.revision, block.kind === "note" && `${backgroundRevision} ${history.changedAt} ${running?.id}`]);
}

function Thinking({ text }: { text: string }) {
  const title = (
    <>
      <strong>Thinking</strong>
      <span class="subject">{oneLine(text, 160)}</span>
    </>
  );
  return (
    <Fold class="aside" title={title}>
      <Markdown text={text} />
    </Fold>
  );
}

function RetryView({ retry: { event, voided } }: { retry: Retry }) {
  const text =
    event.code === "restart"
      ? "The restart cut this request off, so it is sent again."
      : `Attempt ${event.attempt} failed (${spaced(event.code)}). Retry after ${duration(event.delay_ms)}.`;
  if (voided.length === 0) {
    return (
      <p class="remark">
        <Icon name="retry" />
        {text}
      </p>
    );
  }
  const title = (
    <>
      <Icon name="retry" />
      <span>{text} Its output is void.</span>
    </>
  );
  return (
    <Fold class="aside voided" title={title}>
      {voided.map((block) => (
        <BlockView key={block.id} block={block} />
      ))}
    </Fold>
  );
}

function NoteView({ note }: { note: Note }) {
  const { event } = note;
  const { history } = useScope().live.transcript;
  switch (event.type) {
    case "PromptSteered":
      return <PromptView text={event.prompt} images={event.images} caption="Steered" />;
    case "ContextTrimmed": {
      const { images, tool_results, messages, reasoning, by_digest } = event.left_out;
      const counts = { image: images, "tool result": tool_results, message: messages, "reasoning block": reasoning };
      const parts = Object.entries(counts).flatMap(([noun, count]) => (count ? [plural(count, noun)] : []));
      return (
        <p class="remark">
          No longer sent to the model in full: {parts.join(", ") || "older history"}.
          {by_digest && " The model wrote no summary, so a digest stands in."}
        </p>
      );
    }
    case "CheckpointCreated":
      return (
        <p class="divider">
          <span class="with-icon">
            <Icon name="flag" />
            {event.label ? `Checkpoint: ${event.label}` : history.nameOf(event.checkpoint_id)}
          </span>
        </p>
      );
    case "TurnContinued":
      return (
        <p class="remark">The turn goes on, after {event.reason === "crash" ? "its server crashed" : "a handover"}.</p>
      );
    case "ModelSwitched":
      return (
        <p class="remark">
          <Icon name="fork" />
          {`The model failed (${spaced(event.code)}), so ${event.model} takes over for the rest of this turn.`}
        </p>
      );
    case "Notice":
      // What a hook tells the model is no warning.
      return (
        <p class={event.code === "hook_said" ? "remark" : "caution with-icon"}>
          <Icon name={event.code === "hook_said" ? "plug" : "alert"} />
          <Sentence text={event.message} />
        </p>
      );
    case "SessionForked":
      return <Forked from={event.forked_from} />;
    case "HistoryRestored":
      return <Restored note={note} event={event} />;
    case "RevertUndone":
      return <RestoreUndone note={note} event={event} />;
  }
}

export function PromptView({ text, images, caption }: { text: string; images: ImageRef[]; caption?: string }) {
  // A long one scrolls, so the keyboard must be able to reach it.
  const isLong = text.length > LONG_PROMPT_CHARS || text.split("\n").length > LONG_PROMPT_LINES;
  return (
    <div class="prompt">
      {caption && <small>{caption}</small>}
      <Images images={images} alt="Attached image" />
      <p class="verbatim" tabIndex={isLong ? 0 : undefined}>
        {text}
      </p>
    </div>
  );
}

export function Images({ images, alt }: { images: ImageRef[]; alt: string }) {
  return images.length === 0 ? null : (
    <div class="pictures">
      {images.map((image, index) => (
        <StoredImage key={index} id={image.blob_id} alt={alt} />
      ))}
    </div>
  );
}

/** Fetched, because an `img` cannot send the key. */
function StoredImage({ id, alt }: { id: string; alt: string }) {
  const { api } = useScope().live;
  const { value, error } = useLoad(() => api.blob(id), id);
  if (value) return <Picture blob={value} alt={alt} />;
  return <span class="unloaded">{error ? "This image cannot be loaded" : "Loading image…"}</span>;
}
