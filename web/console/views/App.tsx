import { ProblemError, type Session, type SessionOptions } from "candor-client";
import type { ComponentChildren } from "preact";
import { useCallback, useEffect, useMemo, useState } from "preact/hooks";
import { useCreation } from "../state/actions.js";
import { connect } from "../state/connection.js";
import { useLoad, useShortcuts, useTitle } from "../state/hooks.js";
import { isAdminKey } from "../state/role.js";
import { navigate, useRoute } from "../state/route.js";
import { listSessions, waitOf, withoutSecrets } from "../state/sessions.js";
import { forget, recall, remember } from "../state/storage.js";
import { Button, Refused } from "../ui/controls.js";
import { lazy } from "../ui/lazy.js";
import { useDeletion } from "./Deletion.js";
import { LateFailures } from "./LateFailures.js";
import { NewSession } from "./SessionDialogs.js";
import { SessionView } from "./SessionView.js";
import { Sidebar } from "./Sidebar.js";
import { SignIn } from "./SignIn.js";

const SESSIONS_PER_PAGE = 50;
const MAX_SESSIONS = 1000;
const LIST_EVERY_MS = 10_000;

const Admin = lazy("admin", (message, { onSignOut }) => (
  <div class="workbench">
    <main class="stage">
      <header class="bar">
        <div class="heading">
          <h1>Candor admin</h1>
        </div>
        <Button look="quiet" icon="leave" label="Sign out" onClick={onSignOut} />
      </header>
      {message}
    </main>
  </div>
));

export function App() {
  const [key, setKey] = useState(() => recall<string>("key") ?? "");
  const [isAdmin, setAdmin] = useState(() => recall<boolean>("is-admin") ?? false);
  const signIn = async (next: string) => {
    const isAdminNext = await isAdminKey(connect(next));
    remember("key", next);
    remember("is-admin", isAdminNext);
    setAdmin(isAdminNext);
    setKey(next);
  };
  const signOut = () => {
    forget();
    setKey("");
  };
  return (
    <>
      {key && isAdmin ? (
        <Admin apiKey={key} onSignOut={signOut} onRefused={() => setAdmin(false)} />
      ) : (
        <Workbench key={key} apiKey={key} onSignIn={signIn} onSignOut={signOut} />
      )}
      <LateFailures key={`failures ${key}`} />
    </>
  );
}

function Workbench(props: { apiKey: string; onSignIn(key: string): Promise<void>; onSignOut(): void }) {
  const candor = useMemo(() => connect(props.apiKey), [props.apiKey]);
  const sessionId = useRoute();
  const [limit, setLimit] = useState(SESSIONS_PER_PAGE);
  const [changes, setChanges] = useState(0);
  const [isMenuOpen, setMenuOpen] = useState(false);
  const [isChoosing, setChoosing] = useState(false);
  const list = useLoad(() => listSessions(candor, { limit }), `${limit} ${changes} ${sessionId}`, LIST_EVERY_MS);
  const refresh = useCallback(() => setChanges((count) => count + 1), []);
  const creation = useCreation<SessionOptions, Session>({
    name: "new-session",
    send: (options, keyed) => candor.createSession(options, keyed),
    withoutSecrets,
    onMade({ id, git }) {
      // A clone can take minutes. Whoever closed its dialog has gone on to other work.
      if (git && !isChoosing) return refresh();
      setChoosing(false);
      setMenuOpen(false);
      navigate(id);
    },
    situation: `${sessionId} ${isChoosing}`,
  });
  // Whoever opens a session may have found the one whose reply was lost. The next one is then a new one.
  useEffect(() => creation.abandon, [sessionId]);

  const deletion = useDeletion(candor, refresh);

  const create = () => creation.start({});
  const choose = () => setChoosing(true);
  const isSignedOut = list.error instanceof ProblemError && list.error.status === 401;
  // A key that has expired or was revoked signs the tab out too, so the next person finds no draft.
  useEffect(() => {
    if (isSignedOut) forget();
  }, [isSignedOut]);
  useShortcuts(isSignedOut ? {} : { n: choose });

  if (isSignedOut) return <SignIn wasSignedIn={Boolean(props.apiKey)} onSignIn={props.onSignIn} />;
  if (!list.value && !list.error) return null;

  const sessions = list.value?.sessions ?? [];
  const othersWait = sessions.some((each) => waitOf(each) && each.id !== sessionId);
  const refusal = isChoosing ? undefined : creation.error;
  const menu = (
    <Button look="quiet" class="narrow-only" icon="menu" label="Sessions" onClick={() => setMenuOpen(true)} />
  );
  return (
    <div class={`workbench ${isMenuOpen ? "menu-open" : ""}`}>
      <Sidebar
        candor={candor}
        cloning={creation.sending?.git?.url}
        sessions={sessions}
        current={sessionId}
        error={((sessionId || isMenuOpen) && refusal) || list.error}
        isCreating={creation.isBusy}
        onCreate={create}
        onChoose={choose}
        onMore={list.value?.next_cursor && limit < MAX_SESSIONS ? () => setLimit(limit + SESSIONS_PER_PAGE) : undefined}
        onClose={() => setMenuOpen(false)}
        onSignOut={props.apiKey ? props.onSignOut : undefined}
      />
      {sessionId ? (
        <SessionView
          key={sessionId}
          candor={candor}
          id={sessionId}
          menu={menu}
          othersWait={othersWait}
          onChange={refresh}
          onDelete={deletion.ask}
        />
      ) : (
        <Welcome menu={menu} othersWait={othersWait}>
          <div class="actions">
            <Button look="primary" icon="plus" disabled={creation.isBusy} onClick={create}>
              Start a session
            </Button>
            <Button onClick={choose}>Choose a repository or model</Button>
          </div>
          <Refused error={refusal} />
        </Welcome>
      )}
      {isChoosing && <NewSession candor={candor} creation={creation} onClose={() => setChoosing(false)} />}
      {deletion.dialog}
    </div>
  );
}

function Welcome(props: { menu: ComponentChildren; othersWait: boolean; children: ComponentChildren }) {
  useTitle(undefined, { elsewhere: props.othersWait });
  return (
    <main class="stage">
      <header class="bar narrow-only">{props.menu}</header>
      <div class="centered">
        <img src="console/icon.svg" alt="" width="48" height="48" />
        <h1>Know what your agent did.</h1>
        <p>Follow each call as it runs. When a turn fails, see what already happened and whether a retry is safe.</p>
        {props.children}
      </div>
    </main>
  );
}
