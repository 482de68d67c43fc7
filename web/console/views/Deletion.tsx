// Deleting a session. The server closes it first, which takes its view off the page, and only then erases it.
// So the dialog belongs to the workbench, where it is still there to say if the erasure fails.

import { type Candor, ConnectionError, ProblemError, type Session, type SessionClient } from "candor-client";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { useCreation } from "../state/actions.js";
import { unlessMissing } from "../state/pages.js";
import { hrefOf, navigate } from "../state/route.js";
import { forget } from "../state/storage.js";
import { oneLine } from "../state/words.js";
import { Badge, Button, Dialog, Dismiss, Refused } from "../ui/controls.js";

const MAX_TITLE_CHARS = 60;
const RETRY_AFTER_MS = 500;

type Target = Pick<Session, "id" | "title" | "managed">;

export interface Deletion {
  /** Opens the dialog. */
  ask(session: Session): void;
  dialog: ComponentChildren;
}

export function useDeletion(candor: Candor, onDeleted: () => void): Deletion {
  const [target, setTarget] = useState<Target>();
  const request = useCreation<Target, unknown>({
    name: "deletion",
    async send({ id }) {
      await erase(candor.session(id));
      forget(id);
      setTarget((shown) => (shown?.id === id ? undefined : shown));
      if (location.hash === hrefOf(id)) navigate();
    },
    onMade: onDeleted,
    // Also after "Hide" or a reload.
    onFailed: setTarget,
  });
  const close = () => {
    request.clearError();
    setTarget(undefined);
  };
  const { error, sending } = request;
  const isPartial = error instanceof ProblemError && error.code === "erasure_incomplete";
  const dialog = target && (
    <Dialog title={isPartial ? `${nameOf(target)} is not fully erased` : `Delete ${nameOf(target)}?`} onClose={close}>
      {!isPartial && (
        <p>
          Its turn is cancelled and its history is erased.{" "}
          {target.managed ? "Its workspace is erased too." : "Its folder is left as it is."} The server stops each of
          its processes that it can find. This cannot be undone.
        </p>
      )}
      {sending && (
        <p role="status">
          <Badge tone="busy" label={sending.id === target.id ? "Deleting" : "Still deleting another session"} />
        </p>
      )}
      <Refused error={error} />
      <footer>
        <Dismiss action={request} label="Keep it" onClick={close} />
        <Button look="danger" disabled={request.isBusy} onClick={() => request.start(target)}>
          {isPartial ? "Delete again" : "Delete session"}
        </Button>
      </footer>
    </Dialog>
  );
  return { ask: ({ id, title, managed }) => setTarget({ id, title, managed }), dialog };
}

/**
 * Tries twice. A reload fails a request just before the page goes, and the pause leaves it unanswered for the next page.
 * A 404 says that another tab, or an attempt whose reply was lost, has done it already.
 */
async function erase(api: SessionClient): Promise<void> {
  try {
    await api.delete().catch(unlessMissing);
  } catch (error) {
    if (!(error instanceof ConnectionError)) throw error;
    await new Promise((resolve) => setTimeout(resolve, RETRY_AFTER_MS));
    await api.delete().catch(unlessMissing);
  }
}

const nameOf = ({ title }: Target) => `“${oneLine(title || "Untitled session", MAX_TITLE_CHARS)}”`;
