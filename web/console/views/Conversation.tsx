import type { Following } from "../state/following.js";
import { useScope } from "../state/live.js";
import type { Outbox } from "../state/prompts.js";
import { Button } from "../ui/controls.js";
import { BlockView, Recent } from "./Blocks.js";
import { Scenes } from "./Scenes.js";
import { TurnView } from "./TurnView.js";

const TURNS_AT_FIRST = 20;

interface Props {
  following: Following;
  isFollowing: boolean;
  outbox: Outbox;
  isDemo: boolean;
}

export function Conversation({ following, isFollowing, outbox, isDemo }: Props) {
  const { transcript, session } = useScope().live;
  const { items, turns, resumable, running, queue } = transcript;
  const isIdle = !running && queue.size === 0;
  return (
    <div class={`conversation ${isFollowing ? "following" : ""}`}>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
      <section class="scroller" ref={following.attach} aria-label="Transcript" tabIndex={0}>
        <div class="column">
          <Recent items={items} atFirst={TURNS_AT_FIRST} noun="turns">
            {(item) =>
              item.kind === "run" ? (
                <TurnView key={item.id} turn={item} canResume={isIdle && item === resumable} />
              ) : (
                <BlockView key={item.id} block={item} />
              )
            }
          </Recent>
          {turns.size === 0 && (
            <div class="opening">
              <h2>{isDemo ? "Pick a scene" : "What should the agent do?"}</h2>
              <p>
                {isDemo
                  ? "The model here follows a script. The tools, the journal and the failures are real."
                  : session?.read_only
                    ? "This session is read-only: it can read and search the workspace, and change nothing."
                    : "It can read, search and edit the workspace, and run commands in it."}
              </p>
              {isDemo && <Scenes outbox={outbox} />}
            </div>
          )}
        </div>
      </section>
      {!isFollowing && (
        <Button class="to-end" icon="arrowDown" label="Go to the latest" onClick={following.goToLatest} />
      )}
    </div>
  );
}
