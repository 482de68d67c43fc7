// The panel of links to the session's ports.

import type { Schemas } from "candor-client";
import { useState } from "preact/hooks";
import { useAction, useCreation } from "../../state/actions.js";
import { useLoad, useNow } from "../../state/hooks.js";
import { useScope } from "../../state/live.js";
import { unlessMissing } from "../../state/pages.js";
import { useRemembered } from "../../state/remembered.js";
import { duration } from "../../state/words.js";
import { Button, CopyButton, Field, onSubmit, Refused } from "../../ui/controls.js";

/** Links are not in the journal, so the panel asks. */
const LIST_EVERY_MS = 3000;
/** As many as a session can have, and as one page lists. */
const MAX_LINKS = 100;
const LIFETIMES = { "1 hour": 3600, "1 day": 86_400, "1 week": 604_800 };
/** The app has an origin of its own, so it keeps its storage. It cannot navigate the console's tab. */
const SANDBOX = "allow-scripts allow-same-origin allow-forms allow-popups";

type Link = Schemas["PreviewLink"];

export function Previews() {
  const { api } = useScope().live;
  // The server gives a link's URL once, and does not store it.
  const [made, setMade] = useRemembered<Link[]>(`${api.id}.links`, []);
  const [shownId, show] = useRemembered(`${api.id}.preview`, "");
  const [changes, setChanges] = useState(0);
  const refresh = () => setChanges((count) => count + 1);
  const list = useLoad(() => api.previews(), changes, LIST_EVERY_MS);
  const creation = useCreation<Schemas["PreviewRequest"], void>({
    name: `${api.id}.new-link`,
    async send(request, keyed) {
      const link = await api.createPreview(request, keyed);
      setMade((last) => [...last, link].slice(-MAX_LINKS));
      show(() => link.preview_id);
    },
    onMade: refresh,
  });
  const create = onSubmit((field) =>
    creation.start({ port: Number(field("port")), expires_in_seconds: Number(field("lifetime")) }),
  );

  const now = useNow();
  const links = (list.value?.previews ?? [])
    .map((link) => ({ ...link, url: made.find((each) => each.preview_id === link.preview_id)?.url }))
    .filter((link) => Date.parse(link.expires_at) > now);
  const shown = links.find((link) => link.preview_id === shownId);
  return (
    <>
      <form class="new-link" onInput={creation.clearError} onSubmit={create}>
        <Field label="Port">
          <input name="port" type="number" min={1} max={65_535} required />
        </Field>
        <Field label="Expires in">
          <select name="lifetime">
            {Object.entries(LIFETIMES).map(([name, seconds]) => (
              <option key={name} value={seconds}>
                {name}
              </option>
            ))}
          </select>
        </Field>
        <Button look="primary" type="submit" disabled={creation.isBusy}>
          Make a link
        </Button>
        <small>Whoever has a link can use its port, with no key.</small>
      </form>
      <Refused error={creation.error ?? list.error} />
      {links.length > 0 && (
        <ul class="ledger links">
          {links.toReversed().map((link) => (
            <LinkRow
              key={link.preview_id}
              link={link}
              now={now}
              isShown={link === shown}
              onToggle={() => show(() => (link === shown ? "" : link.preview_id))}
              onEnded={refresh}
            />
          ))}
        </ul>
      )}
      {shown?.url && <Frame key={shown.url} url={shown.url} port={shown.port} />}
      {list.value && links.length === 0 && (
        <p class="blank">No link is open. Start your app in a terminal, and make a link to its port.</p>
      )}
    </>
  );
}

interface RowProps {
  link: Schemas["Preview"] & { url?: string };
  now: number;
  isShown: boolean;
  onToggle(): void;
  onEnded(): void;
}

function LinkRow({ link, now, isShown, onToggle, onEnded }: RowProps) {
  const { api } = useScope().live;
  const action = useAction();
  const end = () => action.run(() => api.deletePreview(link.preview_id).catch(unlessMissing).then(onEnded));
  const minutesLeft = Math.floor((Date.parse(link.expires_at) - now) / 60_000);
  return (
    <li>
      <span class="about">
        <strong>Port {link.port}</strong>
        <span>
          {minutesLeft > 0 ? `${duration(minutesLeft * 60_000)} left` : "Under a minute left"}
          {!link.url && " · Only its maker was given its address"}
        </span>
      </span>
      {link.url && (
        <>
          <Button look="quiet" class="small" aria-pressed={isShown} onClick={onToggle}>
            Show here
          </Button>
          <a class="button quiet small" href={link.url} target="_blank" rel="noreferrer">
            Open in a tab
          </a>
          <CopyButton text={link.url} label="Copy the link" />
        </>
      )}
      <Button class="small" disabled={action.isBusy} onClick={end}>
        End link
      </Button>
      <Refused error={action.error} />
    </li>
  );
}

function Frame({ url, port }: { url: string; port: number }) {
  const [loads, setLoads] = useState(0);
  const { protocol, hostname } = new URL(url);
  if (location.protocol === "https:" && protocol === "http:" && !hostname.endsWith(".localhost")) {
    return <p class="blank">This link is plain HTTP, which a page on HTTPS may not show. Open it in a tab.</p>;
  }
  return (
    <div class="frame">
      <header>
        <code class="subject">{url}</code>
        <Button look="quiet" class="small" icon="retry" label="Reload the app" onClick={() => setLoads(loads + 1)} />
      </header>
      <iframe key={loads} src={url} title={`The app on port ${port}`} sandbox={SANDBOX} referrerpolicy="no-referrer" />
    </div>
  );
}
