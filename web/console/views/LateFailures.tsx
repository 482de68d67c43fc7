import { useLateFailures } from "../state/dialogs.js";
import { messageOf } from "../state/problems.js";
import { Button } from "../ui/controls.js";

/** Tells of a request that failed after its dialog was closed. It stays until dismissed, and takes no focus. */
export function LateFailures() {
  const [failure, dismiss] = useLateFailures();
  return failure ? (
    <p class="banner bad late" role="alert">
      <span>
        <strong>{failure.what}:</strong> {messageOf(failure.error)}
      </span>
      <Button class="small" onClick={dismiss}>
        Dismiss
      </Button>
    </p>
  ) : null;
}
