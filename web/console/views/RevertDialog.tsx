import type { Schemas } from "candor-client";
import { useAction, useLoad } from "../state/hooks.js";
import { useScope } from "../state/live.js";
import { plural, revealed } from "../state/words.js";
import { Button, Dialog, Refused } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";
import { LeftOut } from "./Inspector.js";

const MAX_FILES_NAMED = 12;
const UNDOING: Record<Schemas["Change"], string> = {
  added: "will be deleted",
  modified: "will be put back",
  deleted: "will be brought back",
};

export function RevertDialog(props: { turnId: string; onReverted(reply: Schemas["Reverted"]): void; onClose(): void }) {
  const { api } = useScope().live;
  const diff = useLoad(() => api.diff(props.turnId), props.turnId);
  const action = useAction();
  const files = diff.value?.files;
  const revert = async () => {
    props.onReverted(await api.revert(props.turnId));
    props.onClose();
  };
  return (
    <Dialog title="Revert this turn?" onClose={props.onClose}>
      <p>
        {files?.length === 0
          ? "This turn changed no file that snapshots hold, so there is nothing to put back."
          : "This puts back the files that the turn changed, and never overwrites later work."}{" "}
        What a command did anywhere else stays done.
      </p>
      {files && files.length > 0 && (
        <ul class="ledger">
          {files.slice(0, MAX_FILES_NAMED).map(({ path, change }) => (
            <li key={path}>
              <Icon name="file" />
              <code class="subject">{revealed(path)}</code>
              <span class="badge plain">{UNDOING[change] ?? change}</span>
            </li>
          ))}
          {files.length > MAX_FILES_NAMED && <li>and {plural(files.length - MAX_FILES_NAMED, "more file")}</li>}
        </ul>
      )}
      <LeftOut paths={diff.value?.left_out ?? []} />
      <Refused error={action.error ?? diff.error} />
      <footer>
        <Button onClick={props.onClose}>Cancel</Button>
        <Button
          look="primary"
          icon="undo"
          disabled={action.isBusy || !files?.length}
          onClick={() => action.run(revert)}
        >
          Revert files
        </Button>
      </footer>
    </Dialog>
  );
}
