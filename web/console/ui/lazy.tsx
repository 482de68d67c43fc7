// Views whose code is loaded when they are first drawn. Each is a file of `console/chunks/`.

import { type ComponentChildren, type ComponentType, h } from "preact";
import { useEffect, useState } from "preact/hooks";
import { useRecoveries } from "../state/connection.js";
import type { Panel } from "../state/live.js";
import { Button } from "./controls.js";

/** The digest of the build that this page runs. */
declare const BUILD: string;

interface Chunks {
  admin: { apiKey: string; onSignOut(): void; onRefused(): void };
  files: Panel;
  previews: Panel;
  terminal: Panel;
}

type Failure = "unreachable" | "upgraded";

/** A browser remembers that an address failed to import, so each further attempt has its own. */
let failures = 0;

async function load<Props>(name: string): Promise<ComponentType<Props> | Failure> {
  const address = (file: string) => new URL(file, import.meta.url).href;
  try {
    // A chunk imports from `app.js` by minified names, which only the same build has.
    const reply = await fetch(address("build.txt"));
    if (!reply.ok) return reply.status === 404 ? "upgraded" : "unreachable";
    if ((await reply.text()).trim() !== BUILD) return "upgraded";
    return (await import(address(failures ? `${name}.js?attempt=${failures}` : `${name}.js`))).default;
  } catch (error) {
    console.error(error);
    failures++;
    return "unreachable";
  }
}

/** `frame` draws what surrounds the message that stands in the view's place until it has loaded. */
export function lazy<Name extends keyof Chunks>(
  name: Name,
  frame = (message: ComponentChildren, _props: Chunks[Name]) => message,
): ComponentType<Chunks[Name]> {
  let View: ComponentType<Chunks[Name]> | undefined;
  return function Lazy(props) {
    const [failure, setFailure] = useState<Failure>();
    const [, setLoaded] = useState(false);
    const attempt = async () => {
      if (View) return;
      setFailure(undefined);
      const outcome = await load<Chunks[Name]>(name);
      if (typeof outcome === "string") return setFailure(outcome);
      View ??= outcome;
      setLoaded(true);
    };
    useEffect(() => void attempt(), [useRecoveries()]);
    if (View) return h(View, props);
    return frame(
      failure ? <NotLoaded failure={failure} onRetry={attempt} /> : <p class="blank loading">Loading…</p>,
      props,
    );
  };
}

function NotLoaded({ failure, onRetry }: { failure: Failure; onRetry(): void }) {
  const isUpgraded = failure === "upgraded";
  return (
    <div class="blank">
      <p role="alert">
        {isUpgraded
          ? "The server's version has changed since this page was loaded. Reload the page to open this."
          : "This part of the console could not be loaded. The server may be down."}
      </p>
      <Button icon="retry" onClick={isUpgraded ? () => location.reload() : onRetry}>
        {isUpgraded ? "Reload the page" : "Try again"}
      </Button>
    </div>
  );
}
