import { type Candor, ProblemError, type Session } from "candor-client";
import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { BranchingProvider } from "../state/branching.js";
import { useFollowing } from "../state/following.js";
import { useShortcuts, useTitle } from "../state/hooks.js";
import { type LiveSession, type Scope, ScopeContext, useLiveSession } from "../state/live.js";
import type { Wait } from "../state/model.js";
import { messageOf } from "../state/problems.js";
import { useOutbox } from "../state/prompts.js";
import type { Transcript } from "../state/transcript.js";
import { failureTitle, POLICIES, WAITS } from "../state/words.js";
import { Button } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";
import { Composer } from "./Composer.js";
import { Conversation } from "./Conversation.js";
import { Inspector, PANELS, usePanel } from "./panels/index.js";
import { DEMO_MODEL } from "./Scenes.js";
import { SessionSettings } from "./SessionDialogs.js";
import { useGoToWaiting } from "./Waiting.js";

interface Props {
  candor: Candor;
  id: string;
  menu: ComponentChildren;
  /** Whether a call of another session waits for a person. */
  othersWait: boolean;
  /** Called when the list of sessions has something new to show. */
  onChange(): void;
  onDelete(session: Session): void;
}

export function SessionView({ candor, id, menu, othersWait, onChange, onDelete }: Props) {
  const live = useLiveSession(candor, id);
  const { session, transcript, error } = live;
  const isGone = transcript.isClosed || (error instanceof ProblemError && error.status === 404);
  const activity = activityOf(transcript);

  useTitle(session?.title || "Untitled session", { here: live.waitsFor, elsewhere: othersWait });
  useEffect(() => {
    if (session || error) onChange();
  }, [session?.title, activity, isGone, error]);

  if (session && !isGone && !error)
    return <OpenSession live={live} session={session} menu={menu} activity={activity} onDelete={onDelete} />;
  return (
    <main class="stage">
      <header class="bar narrow-only">{menu}</header>
      {isGone || error ? (
        <div class="centered">
          <h1>{isGone ? "This session is gone" : "This session cannot be opened"}</h1>
          <p>{isGone ? "It was deleted, or it belongs to another key." : messageOf(error)}</p>
          {!isGone && <Button onClick={() => location.reload()}>Try again</Button>}
        </div>
      ) : (
        <p class="centered loading">Loading…</p>
      )}
    </main>
  );
}

/** For screen readers, which would drown in the deltas themselves. */
function activityOf({ waitsFor, running, resumable, turns }: Transcript): string {
  if (waitsFor) return WAITS[waitsFor].sentence;
  if (running) return "The agent is working.";
  if (resumable?.ending?.type === "Error") return `The turn failed. ${failureTitle(resumable.ending.code)}.`;
  if (resumable) return "The turn stopped early.";
  return turns.size > 0 ? "The turn is complete." : "";
}

function OpenSession(
  props: Pick<Props, "menu" | "onDelete"> & { live: LiveSession; session: Session; activity: string },
) {
  const { live, session } = props;
  const [panel, showPanel] = usePanel(session.id);
  const [dialog, setDialog] = useState<{ draw: Parameters<Scope["showDialog"]>[0] }>();
  const [isFollowing, following] = useFollowing();
  const scope = useMemo<Scope>(
    () => ({ live, showPanel, showDialog: (draw) => setDialog({ draw }), goToLatest: following.goToLatest }),
    [live],
  );
  const outbox = useOutbox(live);
  const toggle = (tab: string) => () => showPanel(panel?.tab === tab ? undefined : { tab });
  useShortcuts({
    ...Object.fromEntries(PANELS.map(({ shortcut, tab }) => [shortcut, toggle(tab)])),
    Escape: () => showPanel(undefined),
  });
  const closeDialog = () => scope.showDialog(undefined);
  const askToDelete = () => {
    closeDialog();
    props.onDelete(live.session ?? session);
  };
  const editSettings = () =>
    scope.showDialog(() => <SessionSettings session={session} onDelete={askToDelete} onClose={closeDialog} />);

  const isDemo = session.model === DEMO_MODEL;
  return (
    <ScopeContext.Provider value={scope}>
      <main class="stage">
        <header class="bar">
          {props.menu}
          <div class="heading">
            <h1>{session.title || "Untitled session"}</h1>
            <p>
              {session.read_only && <span class="read-only">Read-only · </span>}
              {isDemo ? <span class="demo">Scripted demo</span> : session.model}
              {` · ${POLICIES[session.approval_policy] ?? session.approval_policy}`}
            </p>
          </div>
          {PANELS.map(({ tab, label, icon, count }) => (
            <Button
              key={tab}
              look="quiet"
              icon={icon}
              label={label}
              aria-pressed={panel?.tab === tab}
              onClick={toggle(tab)}
            >
              {count?.(live.transcript) ? `${label} (${count(live.transcript)})` : label}
            </Button>
          ))}
          <Button look="quiet" icon="sliders" label="Session settings" onClick={editSettings} />
        </header>
        <Trouble live={live} />
        {panel && live.waitsFor && <HiddenWait wait={live.waitsFor} />}
        <div class={`panes ${panel ? "panel-open" : ""}`}>
          <div class="thread">
            <Conversation following={following} isFollowing={isFollowing} outbox={outbox} isDemo={isDemo} />
            <Composer outbox={outbox} isDemo={isDemo} />
          </div>
          <BranchingProvider>{panel && <Inspector panel={panel} />}</BranchingProvider>
        </div>
        <p class="unseen" role="status">
          {props.activity}
        </p>
        {dialog?.draw?.()}
      </main>
    </ScopeContext.Provider>
  );
}

/** Shown only where a panel takes the place of the transcript. */
function HiddenWait({ wait }: { wait: Wait }) {
  return (
    <p class="banner warn crowded-only">
      <Icon name="alert" />
      {WAITS[wait].sentence}
      <Button class="small" onClick={useGoToWaiting()}>
        Show it
      </Button>
    </p>
  );
}

function Trouble({ live }: { live: LiveSession }) {
  const { provisional, running } = live.transcript;
  if (provisional && (running || !live.isConnected)) {
    return (
      <p class="banner bad" role="alert">
        <Icon name="alert" />
        The server cannot write its journal, so it cannot say what this turn has done. Do not send the prompt again: the
        real ending appears here once storage is back.
      </p>
    );
  }
  return live.isConnected ? null : (
    <p class="banner warn" role="alert">
      <Icon name="retry" />
      Reconnecting. What happens meanwhile will appear here.
    </p>
  );
}
