import type { Schemas } from "candor-client";
import { hasChanged } from "../state/reverts.js";
import { plural, revealed, spaced } from "../state/words.js";
import { Badge, Fold, Rows } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";

type LeftOutPath = Schemas["LeftOutPath"];

/** The paths that snapshots do not hold. Those that changed are named at once, and the rest on request. */
export function LeftOut({ paths }: { paths: LeftOutPath[] }) {
  const changed = paths.filter(hasChanged);
  const others = paths.filter((path) => !hasChanged(path));
  const inDoubt = others.filter(({ change }) => change !== "unchanged").length;
  const summary = `${plural(others.length, "path")}${inDoubt > 0 ? `, of which ${inDoubt} may have changed` : ""}`;
  return (
    <>
      {changed.length > 0 && (
        <div class="caution">
          <p>Snapshots do not hold what changed here, so no diff shows it and no revert puts it back:</p>
          <Paths paths={changed} />
        </div>
      )}
      {others.length > 0 && (
        <Fold class="aside" title={`Not held by snapshots: ${summary}`}>
          <Paths paths={others} />
        </Fold>
      )}
    </>
  );
}

function Paths({ paths }: { paths: LeftOutPath[] }) {
  const whatHappened = ({ change, edited }: LeftOutPath) =>
    change && change !== "unknown" ? change : edited ? "changed" : "may have changed";
  return (
    <Rows items={paths} noun="path">
      {(each) => <FileRow key={each.path} path={each.path} label={`${spaced(each.reason)} · ${whatHappened(each)}`} />}
    </Rows>
  );
}

export function FileRow({ path, label }: { path: string; label: string }) {
  return (
    <li>
      <Icon name="file" />
      <code class="subject">{revealed(path)}</code>
      <Badge tone="plain" label={label} />
    </li>
  );
}
