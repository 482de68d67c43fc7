import { useMemo, useState } from "preact/hooks";
import { type FilePatch, parsePatch } from "../state/patch.js";
import { plural, revealed } from "../state/words.js";
import { Button, Fold } from "./controls.js";
import { Icon } from "./Icon.js";
import { Pre } from "./Output.js";

const ROWS_AT_ONCE = 400;
const FILES_OPEN_AT_FIRST = 12;
const SIGNS = { added: "+", removed: "−", same: " ", hunk: "", remark: "" };

export function Patch({ patch }: { patch: string }) {
  return useMemo(
    () => (
      <div class="patch">
        {parsePatch(patch).map((file, index) => (
          <File key={`${index} ${file.path}`} file={file} opens={index < FILES_OPEN_AT_FIRST} />
        ))}
      </div>
    ),
    [patch],
  );
}

function File({ file, opens }: { file: FilePatch; opens: boolean }) {
  const [shown, setShown] = useState(ROWS_AT_ONCE);
  const title = (
    <>
      <Icon name="file" />
      <code class="subject">{revealed(file.path)}</code>
      <span class="count-added">+{file.added}</span>
      <span class="count-removed">−{file.removed}</span>
    </>
  );
  return (
    <Fold class="patch-file" title={title} opens={opens}>
      <Pre>
        {file.rows.slice(0, shown).map((row, index) => (
          <span key={index} class={`row ${row.kind}`}>
            <span class="line-number" aria-hidden="true">
              {row.after ?? row.before}
            </span>
            <span class="sign">{SIGNS[row.kind]}</span>
            <span>{revealed(row.text.replace(/\r$/, ""))}</span>
          </span>
        ))}
      </Pre>
      {file.isCut && (
        <p class="caution">This shows only the start of the change. The exact arguments have all of it.</p>
      )}
      {file.rows.length > shown && (
        <Button look="quiet" class="small more" data-repeats onClick={() => setShown(shown * 4)}>
          {`Show more (${plural(file.rows.length - shown, "line")} left)`}
        </Button>
      )}
    </Fold>
  );
}
