// The panel of the workspace's files: a tree, and one file beside it.

import { useEffect } from "preact/hooks";
import { useScope } from "../../state/live.js";
import { messageOf } from "../../state/problems.js";
import { useRemembered } from "../../state/remembered.js";
import { useEdits } from "./edits.js";
import { Folder } from "./Tree.js";
import { Viewer } from "./Viewer.js";
import { ROOT, useWatch } from "./watch.js";

/** Each open folder is read again and again, so opening one more than this closes the oldest. */
const MAX_OPEN_FOLDERS = 40;

interface Place {
  follows: boolean;
  path?: string;
  open: string[];
}

const foldersOf = (path: string) => [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));

function opening(open: string[], folders: string[]): string[] {
  return [...open.filter((folder) => !folders.includes(folder)), ...folders].slice(-MAX_OPEN_FOLDERS);
}

export function Files() {
  const { api, transcript } = useScope().live;
  const [place, move] = useRemembered<Place>(`${api.id}.files`, { follows: true, open: [] });
  const watch = useWatch(api.files);
  const edits = useEdits(api, transcript);
  // The journal also tells of changes to ignored files, which the watch leaves out.
  useEffect(() => watch.announce(), [transcript.filesRevision]);

  const followed = place.follows ? edits?.latest : undefined;
  useEffect(() => {
    if (followed) move((last) => ({ ...last, path: followed, open: opening(last.open, foldersOf(followed)) }));
  }, [followed]);

  const tree = {
    watch,
    open: place.open,
    current: place.path,
    changed: [...(edits?.files.keys() ?? [])],
    onPick: (path: string) => move((last) => ({ ...last, path, follows: false })),
    onToggle: (path: string) =>
      move(({ open, ...last }) => ({
        ...last,
        open: open.includes(path)
          ? open.filter((folder) => folder !== path)
          : opening(open, [...foldersOf(path), path]),
      })),
  };
  return (
    <>
      <div class="actions">
        <label class="check apart">
          <input
            type="checkbox"
            checked={place.follows}
            onChange={({ currentTarget: { checked } }) => move((last) => ({ ...last, follows: checked }))}
          />
          Follow the agent
        </label>
        {tree.changed.length > 0 && <small class="legend">Changed in turn {edits?.turn}</small>}
      </div>
      {!watch.isLive && (
        <p class="caution" role="status">
          Changes are not arriving, so this may be out of date. {watch.error ? messageOf(watch.error) : "Reconnecting."}
        </p>
      )}
      <div class="files">
        <nav class="tree" aria-label="Workspace">
          <Folder path={ROOT} tree={tree} />
        </nav>
        {place.path ? (
          <Viewer key={place.path} path={place.path} watch={watch} added={edits?.files.get(place.path)} />
        ) : (
          <p class="blank">{place.follows ? "Pick a file, or wait for the agent to change one." : "Pick a file."}</p>
        )}
      </div>
    </>
  );
}
