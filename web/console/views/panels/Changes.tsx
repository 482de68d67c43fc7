import { useLoad } from "../../state/hooks.js";
import { type Panel, useScope } from "../../state/live.js";
import type { Run } from "../../state/model.js";
import { isPartial, isReverted } from "../../state/reverts.js";
import { oneLine, plural } from "../../state/words.js";
import { Refused } from "../../ui/controls.js";
import { Patch } from "../../ui/Patch.js";
import { LeftOut } from "../LeftOut.js";

export function Changes({ turnId }: Panel) {
  const { live, showPanel } = useScope();
  const { turns } = live.transcript;
  const chosen = turns.get(turnId ?? "");
  const outcome = chosen?.revert?.outcome;
  return (
    <>
      <select
        aria-label="Changes made by"
        value={turnId ?? ""}
        onChange={(event) => showPanel({ tab: "changes", turnId: event.currentTarget.value || undefined })}
      >
        <option value="">The whole session</option>
        {[...turns.values()].map(
          (turn, index) =>
            turn.mayHaveWritten && (
              <option key={turn.turnId} value={turn.turnId}>
                {nameOf(turn, index + 1)}
              </option>
            ),
        )}
      </select>
      {chosen && isReverted(chosen) && (
        <p class="caution">
          This turn was {outcome && isPartial(outcome) ? "partly reverted" : "reverted"}. The diff shows what it had
          changed, and not the files as they are now.
        </p>
      )}
      {chosen?.isSetAside && !isReverted(chosen) && (
        <p class="caution">
          A restore set this turn aside. The diff shows what it had changed, which the files may no longer have.
        </p>
      )}
      <DiffView key={turnId} turnId={turnId} />
    </>
  );
}

const nameOf = (turn: Run, number: number) =>
  `Turn ${number}${isReverted(turn) ? " (reverted)" : turn.isSetAside ? " (set aside)" : ""}: ${oneLine(turn.prompt, 50) || (turn.isWoken ? "woken" : "resumed")}`;

function DiffView({ turnId }: { turnId?: string }) {
  const { api, transcript } = useScope().live;
  const { value: diff, error } = useLoad(() => api.diff(turnId), transcript.filesRevision);
  if (error || !diff) return <Refused error={error} />;
  return (
    <>
      {diff.files.length === 0 ? (
        <p class="empty">No file that snapshots hold has changed.</p>
      ) : (
        <Patch patch={diff.patch} />
      )}
      {diff.truncated && (
        <p class="caution">
          The patch is cut short here, and so are the last file's counts. In all, {plural(diff.files.length, "file")}{" "}
          changed.
        </p>
      )}
      <LeftOut paths={diff.left_out} />
    </>
  );
}
