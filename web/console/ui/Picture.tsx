import { useEffect, useMemo, useState } from "preact/hooks";
import { Dialog } from "./controls.js";

/** An image from bytes that the page already holds. A click enlarges it. */
export function Picture({ blob, alt }: { blob: Blob; alt: string }) {
  const [isLarge, setLarge] = useState(false);
  const url = useMemo(() => URL.createObjectURL(blob), [blob]);
  useEffect(() => () => URL.revokeObjectURL(url), [url]);
  return (
    <>
      <button type="button" class="picture" onClick={() => setLarge(true)}>
        <img src={url} alt={alt} />
      </button>
      {isLarge && (
        <Dialog title={alt} onClose={() => setLarge(false)}>
          <img src={url} alt={alt} />
        </Dialog>
      )}
    </>
  );
}
