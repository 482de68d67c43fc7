import type { Session } from "candor-client";
import { useState } from "preact/hooks";
import { serverNow } from "../state/connection.js";
import { useShortcuts } from "../state/hooks.js";
import { hrefOf } from "../state/route.js";
import { applyTheme, NEXT_THEME, storedTheme } from "../state/theme.js";
import { ago } from "../state/words.js";
import { Badge, Button, Dialog, Refused } from "../ui/controls.js";
import { PANELS } from "./panels/index.js";

const SHORTCUTS = [
  ["Enter", "Send the prompt"],
  ["Shift Enter", "Start a new line"],
  ["Esc", "Leave the prompt, or close the panel"],
  ["/", "Write a prompt"],
  ["a", "Go to the call that needs approval"],
  ...PANELS.map(({ shortcut, label }) => [shortcut, label]),
  ["n", "New session"],
  ["?", "This list"],
];

interface Props {
  sessions: Session[];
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
  useShortcuts({ "?": () => setHelping(true) });
  const nextTheme = () => {
    applyTheme(NEXT_THEME[theme]);
    setTheme(NEXT_THEME[theme]);
  };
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
      <ul>
        {props.sessions.map((session) => (
          <li key={session.id}>
            <a href={hrefOf(session.id)} aria-current={session.id === props.current && "page"} onClick={props.onClose}>
              <span class="name">{session.title || "Untitled session"}</span>
              <Activity session={session} />
            </a>
          </li>
        ))}
        {props.sessions.length === 0 && !props.error && <li class="empty">No sessions yet</li>}
        {props.onMore && (
          <li>
            <Button look="quiet" class="small more" onClick={props.onMore}>
              Show older sessions
            </Button>
          </li>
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

function Activity({ session }: { session: Session }) {
  if (session.pending_approval) return <Badge tone="warn" label="Needs approval" />;
  if (session.turn_in_progress) return <Badge tone="busy" label="Working" />;
  return <time dateTime={session.last_activity}>{ago(session.last_activity, serverNow())}</time>;
}
