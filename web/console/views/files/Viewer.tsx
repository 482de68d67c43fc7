import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useScope } from "../../state/live.js";
import { exact, plural, revealed } from "../../state/words.js";
import { Button, Refused } from "../../ui/controls.js";
import { type Content, FALLBACK_ENCODING, MAX_TEXT_BYTES, readContent, sizeOf } from "./content.js";
import type { AddedLines } from "./edits.js";
import { useWatched, type Watch } from "./watch.js";

const LINES_PER_PAGE = 2000;
const MAX_LINE_CHARS = 2000;

export function Viewer({ path, watch, added }: { path: string; watch: Watch; added?: AddedLines }) {
  const { files } = useScope().live.api;
  const { value: content, error } = useWatched<Content>(watch, path, (last) => readContent(files, path, last));
  const blob = content && "blob" in content ? content.blob : undefined;
  const url = useMemo(() => blob && URL.createObjectURL(blob), [blob]);
  useEffect(() => () => url && URL.revokeObjectURL(url), [url]);
  return (
    <article class="viewer" aria-label="File">
      <header>
        <code class="subject">{revealed(path)}</code>
        {blob && <small>{sizeOf(blob.size)}</small>}
        {url && (
          <a class="button quiet small" href={url} download={path.split("/").at(-1)}>
            Download
          </a>
        )}
      </header>
      <Refused error={error} />
      {Boolean(error) && blob && <p class="caution">This is the file as it was last read.</p>}
      {content?.kind === "gone" && <p class="blank">This file is gone. It was deleted or moved.</p>}
      {content?.kind === "huge" && <p class="blank">This file is too large for the server to send.</p>}
      {content?.kind === "binary" && <p class="blank">This is a binary file, so it is not shown.</p>}
      {content?.kind === "image" && url && <Image key={url} url={url} type={content.type} path={path} />}
      {content?.kind === "text" && <Text {...content} added={added} />}
    </article>
  );
}

function Image({ url, type, path }: { url: string; type: string; path: string }) {
  const [size, setSize] = useState("");
  const [isBroken, setBroken] = useState(false);
  if (isBroken) return <p class="blank">This file begins as a {type} image does, but it cannot be drawn.</p>;
  return (
    <figure>
      <img
        src={url}
        alt={path}
        onLoad={({ currentTarget: image }) => setSize(`, ${image.naturalWidth} × ${image.naturalHeight}`)}
        onError={() => setBroken(true)}
      />
      <figcaption>{type + size}</figcaption>
    </figure>
  );
}

function Text({ lines, encoding, isCut, added }: Extract<Content, { kind: "text" }> & { added?: AddedLines }) {
  // The file may have changed since the turn's diff, so a line is marked only where the two still agree.
  const marked = useMemo(
    () => new Set([...(added ?? [])].flatMap(([number, text]) => (lines[number - 1] === text ? [number] : []))),
    [lines, added],
  );
  const { box, page, setPage } = useNewestMark(marked);
  const lastPage = Math.max(0, Math.ceil(lines.length / LINES_PER_PAGE) - 1);
  const shownPage = Math.min(page, lastPage);
  const first = shownPage * LINES_PER_PAGE;
  const rows = useMemo(
    () =>
      lines
        .slice(first, first + LINES_PER_PAGE)
        .map((text, index) => <Line key={index} number={first + index + 1} text={text} marked={marked} />),
    [lines, first, marked],
  );
  const turnTo = (next: number) => () => {
    setPage(next);
    box.current?.scrollTo(0, 0);
  };
  if (lines.length === 0) return <p class="blank">This file is empty.</p>;
  return (
    <>
      {isCut && <p class="caution">Only the first {sizeOf(MAX_TEXT_BYTES)} is shown.</p>}
      {encoding === FALLBACK_ENCODING && <p class="caution">This is not valid Unicode. It is shown as {encoding}.</p>}
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: Safari does not make a scrolling box focusable by itself */}
      <pre ref={box} tabIndex={0}>
        {rows}
      </pre>
      {lastPage > 0 && (
        <footer>
          <small class="apart">{`Lines ${exact(first + 1)} to ${exact(first + rows.length)} of ${isCut ? "at least " : ""}${exact(lines.length)}`}</small>
          <Button class="small" data-repeats disabled={shownPage === 0} onClick={turnTo(shownPage - 1)}>
            Earlier
          </Button>
          <Button class="small" data-repeats disabled={shownPage === lastPage} onClick={turnTo(shownPage + 1)}>
            Later
          </Button>
        </footer>
      )}
    </>
  );
}

function Line({ number, text, marked }: { number: number; text: string; marked: Set<number> }) {
  const left = text.length - MAX_LINE_CHARS;
  return (
    <span class={`row ${marked.has(number) ? "added" : ""}`} data-line={number}>
      <span class="line-number" aria-hidden="true">
        {number}
      </span>
      <span class="sign">{marked.has(number) && "+"}</span>
      <span>
        {revealed(text.slice(0, MAX_LINE_CHARS))}
        {left > 0 && <small>{` … and ${plural(left, "more character")}`}</small>}
      </span>
    </span>
  );
}

/** Turns the page and scrolls to the first line that has just been marked, unless the reader has the focus in the file. */
function useNewestMark(marked: Set<number>) {
  const box = useRef<HTMLPreElement>(null);
  const seen = useRef(new Set<number>());
  const [page, setPage] = useState(0);
  const [target, setTarget] = useState<{ line: number }>();
  useLayoutEffect(() => {
    const line = [...marked].find((number) => !seen.current.has(number));
    seen.current = marked;
    if (!line || box.current === document.activeElement) return;
    setPage(Math.floor((line - 1) / LINES_PER_PAGE));
    setTarget({ line });
  }, [marked]);
  useLayoutEffect(() => {
    const row = box.current?.querySelector<HTMLElement>(`[data-line="${target?.line}"]`);
    if (row) box.current?.scrollTo(0, row.offsetTop - box.current.clientHeight / 3);
  }, [target]);
  return { box, page, setPage };
}
