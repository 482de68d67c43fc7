import { type Candor, ProblemError, type Session } from "candor-client";
import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { messageOf, useShortcuts } from "../state/hooks.js";
import { type LiveSession, type Panel, ScopeContext, useLiveSession } from "../state/live.js";
import type { Transcript } from "../state/transcript.js";
import { failureTitle, POLICIES } from "../state/words.js";
import { Button } from "../ui/controls.js";
import { Icon } from "../ui/Icon.js";
import { Composer } from "./Composer.js";
import { Conversation } from "./Conversation.js";
import { Inspector, TABS } from "./Inspector.js";
import { DEMO_MODEL } from "./Scenes.js";
import { SessionSettings } from "./SessionDialogs.js";

interface Props {
  candor: Candor;
  id: string;
  menu: ComponentChildren;
  /** Called when the list of sessions has something new to show. */
  onChange(): void;
}

export function SessionView({ candor, id, menu, onChange }: Props) {
  const live = useLiveSession(candor, id);
  const { session, transcript, error } = live;
  const isGone = transcript.isClosed || (error instanceof ProblemError && error.status === 404);
  const activity = activityOf(transcript);

  useEffect(() => {
    const title = session?.title || "Untitled session";
    document.title = `${transcript.approvals.size > 0 ? "Needs approval · " : ""}${title} · Candor`;
    if (session || error) onChange();
    return () => {
      document.title = "Candor";
    };
  }, [session?.title, activity, isGone, error]);

  if (session && !isGone && !error)
    return <OpenSession live={live} session={session} menu={menu} activity={activity} />;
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
function activityOf({ approvals, running, resumable, turns }: Transcript): string {
  if (approvals.size > 0) return "A call needs your approval.";
  if (running) return "The agent is working.";
  if (resumable?.ending?.type === "Error") return `The turn failed. ${failureTitle(resumable.ending.code)}.`;
  if (resumable) return "The turn stopped early.";
  return turns.size > 0 ? "The turn is complete." : "";
}

function OpenSession(props: { live: LiveSession; session: Session; menu: ComponentChildren; activity: string }) {
  const { live, session } = props;
  const [panel, showPanel] = useState<Panel>();
  const [isEditing, setEditing] = useState(false);
  const scope = useMemo(() => ({ live, showPanel }), [live]);
  const toggle = (tab: Panel["tab"]) => () => showPanel(panel?.tab === tab ? undefined : { tab });
  useShortcuts({ c: toggle("changes"), t: toggle("tasks"), u: toggle("usage"), Escape: () => showPanel(undefined) });

  const isDemo = session.model === DEMO_MODEL;
  const tasks = live.transcript.background.size;
  return (
    <ScopeContext.Provider value={scope}>
      <main class="stage">
        <header class="bar">
          {props.menu}
          <div class="heading">
            <h1>{session.title || "Untitled session"}</h1>
            <p>
              {isDemo ? <span class="demo">Scripted demo</span> : session.model}
              {` · ${POLICIES[session.approval_policy] ?? session.approval_policy}`}
            </p>
          </div>
          {TABS.map(({ tab, label, icon }) => (
            <Button
              key={tab}
              look="quiet"
              icon={icon}
              label={label}
              aria-pressed={panel?.tab === tab}
              onClick={toggle(tab)}
            >
              {tab === "tasks" && tasks > 0 ? `${label} (${tasks})` : label}
            </Button>
          ))}
          <Button look="quiet" icon="sliders" label="Session settings" onClick={() => setEditing(true)} />
        </header>
        <Trouble live={live} />
        <div class={`panes ${panel ? "panel-open" : ""}`}>
          <div class="thread">
            <Conversation isDemo={isDemo} />
            <Composer isDemo={isDemo} />
          </div>
          {panel && <Inspector panel={panel} />}
        </div>
        <p class="unseen" role="status">
          {props.activity}
        </p>
        {isEditing && <SessionSettings session={session} onClose={() => setEditing(false)} />}
      </main>
    </ScopeContext.Provider>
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
