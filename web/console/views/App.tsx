import { Candor, ProblemError } from "candor-client";
import { useCallback, useMemo, useState } from "preact/hooks";
import { useAction, useLoad, useShortcuts } from "../state/hooks.js";
import { navigate, useRoute } from "../state/route.js";
import { forgetTab, recall, remember } from "../state/storage.js";
import { Button, Refused } from "../ui/controls.js";
import { NewSession } from "./SessionDialogs.js";
import { SessionView } from "./SessionView.js";
import { Sidebar } from "./Sidebar.js";
import { SignIn } from "./SignIn.js";

const SESSIONS_PER_PAGE = 50;
const MAX_SESSIONS = 1000;
const LIST_EVERY_MS = 10_000;

/** The API is wherever the page is, so the console works under a proxy's path prefix too. */
const connect = (key: string) => new Candor({ url: new URL(".", location.href), key, attempts: 4 });

export function App() {
  const [key, setKey] = useState(() => recall("sessionStorage", "key"));
  const signIn = async (next: string) => {
    await connect(next).sessions({ limit: 1 });
    remember("sessionStorage", "key", next);
    setKey(next);
  };
  const signOut = () => {
    forgetTab();
    setKey("");
  };
  return <Workbench key={key} apiKey={key} onSignIn={signIn} onSignOut={signOut} />;
}

function Workbench(props: { apiKey: string; onSignIn(key: string): Promise<void>; onSignOut(): void }) {
  const candor = useMemo(() => connect(props.apiKey), [props.apiKey]);
  const sessionId = useRoute();
  const [limit, setLimit] = useState(SESSIONS_PER_PAGE);
  const [changes, setChanges] = useState(0);
  const [isMenuOpen, setMenuOpen] = useState(false);
  const [isChoosing, setChoosing] = useState(false);
  const list = useLoad(() => candor.sessions({ limit }), `${limit} ${changes} ${sessionId}`, LIST_EVERY_MS);
  const refresh = useCallback(() => setChanges((count) => count + 1), []);
  const creation = useAction();

  const open = (id: string) => {
    setChoosing(false);
    setMenuOpen(false);
    navigate(id);
  };
  const create = () => creation.run(async () => open((await candor.createSession()).id));
  const choose = () => setChoosing(true);
  const isSignedOut = list.error instanceof ProblemError && list.error.status === 401;
  useShortcuts(isSignedOut ? {} : { n: choose });

  if (isSignedOut) return <SignIn wasSignedIn={Boolean(props.apiKey)} onSignIn={props.onSignIn} />;
  if (!list.value && !list.error) return null;

  const menu = (
    <Button look="quiet" class="narrow-only" icon="menu" label="Sessions" onClick={() => setMenuOpen(true)} />
  );
  return (
    <div class={`workbench ${isMenuOpen ? "menu-open" : ""}`}>
      <Sidebar
        sessions={list.value?.sessions ?? []}
        current={sessionId}
        error={creation.error ?? list.error}
        onCreate={create}
        onChoose={choose}
        onMore={list.value?.next_cursor && limit < MAX_SESSIONS ? () => setLimit(limit + SESSIONS_PER_PAGE) : undefined}
        onClose={() => setMenuOpen(false)}
        onSignOut={props.apiKey ? props.onSignOut : undefined}
      />
      {sessionId ? (
        <SessionView key={sessionId} candor={candor} id={sessionId} menu={menu} onChange={refresh} />
      ) : (
        <main class="stage">
          <header class="bar narrow-only">{menu}</header>
          <div class="centered">
            <img src="console/icon.svg" alt="" width="48" height="48" />
            <h1>Know what your agent did.</h1>
            <p>
              Follow each call as it runs. When a turn fails, see what already happened and whether a retry is safe.
            </p>
            <div class="actions">
              <Button look="primary" icon="plus" disabled={creation.isBusy} onClick={create}>
                Start a session
              </Button>
              <Button onClick={choose}>Choose a folder or model</Button>
            </div>
            <Refused error={creation.error} />
          </div>
        </main>
      )}
      {isChoosing && <NewSession candor={candor} onCreated={open} onClose={() => setChoosing(false)} />}
    </div>
  );
}
