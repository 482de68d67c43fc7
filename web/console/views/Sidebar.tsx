import type { Candor, Session } from "candor-client";
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { serverNow } from "../state/connection.js";
import { useLoad, useShortcuts } from "../state/hooks.js";
import { hrefOf } from "../state/route.js";
import { listSessions, waitOf } from "../state/sessions.js";
import { applyTheme, NEXT_THEME, storedTheme } from "../state/theme.js";
import { ago, WAITS } from "../state/words.js";
import { Badge, Button, Dialog, Refused } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";
import { PANELS } from "./panels/index.js";

/** In UTF-8, this stays within the server's 256 bytes. */
const MAX_QUERY_CHARS = 85;
const MAX_FOUND = 100;

const SHORTCUTS = [
  ["Enter", "Send the prompt"],
  ["Shift Enter", "Start a new line"],
  ["Esc", "Leave the prompt, or close the panel"],
  ["/", "Write a prompt"],
  ["a", "Go to the approval or question that waits"],
  ...PANELS.map(({ shortcut, label }) => [shortcut, label]),
  ["n", "New session"],
  ["?", "This list"],
];

interface Props {
  candor: Candor;
  sessions: Session[];
  /** The repository of a session that is being made. */
  cloning?: string;
  current?: string;
  error: unknown;
  isCreating: boolean;
  onCreate(): void;
  onChoose(): void;
  onClose(): void;
  onMore?(): void;
  onSignOut?(): void;
}

export function Sidebar(props: Props) {
  const [theme, setTheme] = useState(storedTheme);
  const [isHelping, setHelping] = useState(false);
  const [query, setQuery] = useState("");
  useShortcuts({ "?": () => setHelping(true) });
  const nextTheme = () => {
    applyTheme(NEXT_THEME[theme]);
    setTheme(NEXT_THEME[theme]);
  };
  const link = (session: Session) => (
    <li key={session.id}>
      <a href={hrefOf(session.id)} aria-current={session.id === props.current && "page"} onClick={props.onClose}>
        <span class="name">{session.title || "Untitled session"}</span>
        <Activity session={session} />
      </a>
    </li>
  );
  return (
    <nav class="sidebar" aria-label="Sessions">
      <div class="brand">
        <img src="console/icon.svg" alt="" width="24" height="24" />
        <strong>Candor</strong>
        <Button look="quiet" class="narrow-only" icon="close" label="Close the list" onClick={props.onClose} />
      </div>
      <div class="create">
        <Button icon="plus" disabled={props.isCreating} onClick={props.onCreate}>
          New session
        </Button>
        <Button icon="sliders" label="New session with options" onClick={props.onChoose} />
      </div>
      <Refused error={props.error} />
      <label class="search">
        <Icon name="search" />
        <input
          type="search"
          aria-label="Search sessions"
          placeholder="Search"
          maxLength={MAX_QUERY_CHARS}
          value={query}
          onInput={(event) => setQuery(event.currentTarget.value)}
        />
      </label>
      <ul>
        {props.cloning && (
          <li class="cloning">
            <span class="name" title={props.cloning}>
              {props.cloning.split("/").findLast(Boolean)}
            </span>
            <Badge tone="busy" label="Cloning" />
          </li>
        )}
        {query.trim() ? (
          <Found candor={props.candor} query={query.trim()} listed={props.sessions}>
            {link}
          </Found>
        ) : (
          <>
            {props.sessions.map(link)}
            {props.sessions.length === 0 && !props.error && <li class="empty">No sessions yet</li>}
            {props.onMore && (
              <li>
                <Button look="quiet" class="small more" onClick={props.onMore}>
                  Show older sessions
                </Button>
              </li>
            )}
          </>
        )}
      </ul>
      <footer>
        <Button look="quiet" icon="theme" data-repeats label={`Theme: ${theme}`} onClick={nextTheme} />
        <Button look="quiet" icon="keys" label="Keyboard shortcuts" onClick={() => setHelping(true)} />
        {props.onSignOut && <Button look="quiet" icon="leave" label="Sign out" onClick={props.onSignOut} />}
        <a href="openapi.yaml">API</a>
        <a href="console/licenses.txt">Licences</a>
      </footer>
      {isHelping && (
        <Dialog title="Keyboard shortcuts" onClose={() => setHelping(false)}>
          <dl class="figures">
            {SHORTCUTS.map(([keys, meaning]) => (
              <div key={keys}>
                <dt>{meaning}</dt>
                <dd>
                  <kbd>{keys}</kbd>
                </dd>
              </div>
            ))}
          </dl>
        </Dialog>
      )}
    </nav>
  );
}

/** The sessions whose title holds `query`. It asks again whenever the whole list, `listed`, has been read again. */
function Found(props: {
  candor: Candor;
  query: string;
  listed: Session[];
  children(session: Session): ComponentChildren;
}) {
  const { candor, query, listed } = props;
  const search = async () => ({ query, ...(await listSessions(candor, { q: query, limit: MAX_FOUND })) });
  const { value, error } = useLoad(
    search,
    useMemo(() => [query, listed], [query, listed]),
  );
  if (error)
    return (
      <li>
        <Refused error={error} />
      </li>
    );
  if (value?.query !== query) return <li class="empty loading">Searching…</li>;
  return (
    <>
      {value.sessions.map(props.children)}
      {value.sessions.length === 0 && <li class="empty">No session has “{query}” in its title.</li>}
      {value.next_cursor && <li class="empty">More sessions match. Type more of the title.</li>}
    </>
  );
}

function Activity({ session }: { session: Session }) {
  const wait = waitOf(session);
  if (wait) return <Badge tone="warn" label={WAITS[wait].title} />;
  if (session.turn_in_progress) return <Badge tone="busy" label="Working" />;
  return <time dateTime={session.last_activity}>{ago(session.last_activity, serverNow())}</time>;
}
