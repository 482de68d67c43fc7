import type { FilesClient, Schemas } from "candor-client";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useScope } from "../../state/live.js";
import { readPages, unlessMissing } from "../../state/pages.js";
import { exact, revealed } from "../../state/words.js";
import { Button, Refused } from "../../ui/controls.js";
import { Icon } from "../../ui/Icon.js";
import { isWithin, ROOT, useWatched, type Watch } from "./watch.js";

const ENTRIES_AT_FIRST = 200;

type Entry = Schemas["FileEntry"];

interface Tree {
  watch: Watch;
  open: string[];
  current?: string;
  changed: string[];
  onPick(path: string): void;
  onToggle(path: string): void;
}

const isFolder = (entry: Entry) => entry.kind === "folder";

/** Folders come first. */
async function list(files: FilesClient, directory: string) {
  const { pages, hasMore } = await readPages((paging) => files.list({ directory, ...paging }));
  const entries = pages.flatMap((page) => page.entries);
  return { entries: entries.toSorted((a, b) => Number(isFolder(b)) - Number(isFolder(a))), hasMore };
}

export function Folder({ path, tree }: { path: string; tree: Tree }) {
  const { files } = useScope().live.api;
  const [shown, setShown] = useState(ENTRIES_AT_FIRST);
  // A folder that has gone is about to leave its parent's list. The root has no parent to say so.
  const read = () => (path === ROOT ? list(files, path) : list(files, path).catch(unlessMissing));
  const { value, error } = useWatched(tree.watch, path, read);
  const entries = value?.entries ?? [];
  const drawn = entries.filter((entry, index) => index < shown || isWithin(tree.current ?? "", entry.path));
  return (
    <>
      <Refused error={error} />
      {value && entries.length === 0 && <small>{path === ROOT ? "The workspace is empty." : "Empty"}</small>}
      <ul>
        {drawn.map((entry) => (
          <Row key={entry.path} entry={entry} tree={tree} />
        ))}
      </ul>
      {drawn.length < entries.length ? (
        <Button look="quiet" class="small more" onClick={() => setShown(entries.length * 2)}>
          {`Show ${exact(entries.length - drawn.length)} more`}
        </Button>
      ) : (
        value?.hasMore && <small>Only the first {exact(entries.length)} are listed.</small>
      )}
    </>
  );
}

function Row({ entry, tree }: { entry: Entry; tree: Tree }) {
  const { path, name, link } = entry;
  const isOpen = isFolder(entry) ? tree.open.includes(path) : undefined;
  const isCurrent = path === tree.current;
  const row = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => {
    if (isCurrent) row.current?.scrollIntoView({ block: "nearest" });
  }, [isCurrent]);
  return (
    <li>
      <button
        ref={row}
        type="button"
        data-repeats
        aria-expanded={isOpen}
        aria-current={isCurrent || undefined}
        onClick={() => (isFolder(entry) ? tree.onToggle(path) : tree.onPick(path))}
      >
        <Icon name={isFolder(entry) ? "chevron" : "file"} />
        <span>{revealed(name)}</span>
        {link && <small>link</small>}
        {tree.changed.some((changed) => isWithin(changed, path)) && (
          <span class="dot" role="img" aria-label="changed" />
        )}
      </button>
      {isOpen && <Folder path={path} tree={tree} />}
    </li>
  );
}
