import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useScope } from "../state/live.js";
import { Button } from "../ui/controls.js";
import { BlockView, Recent } from "./Blocks.js";
import { Scenes } from "./Scenes.js";
import { TurnView } from "./TurnView.js";

const TURNS_AT_FIRST = 20;
const NEAR_END_PX = 48;

export function Conversation({ isDemo }: { isDemo: boolean }) {
  const { items, turns, resumable, running, queue } = useScope().live.transcript;
  const { scroller, isAtEnd, goToEnd } = useFollowing(turns.size);
  const isIdle = !running && queue.size === 0;
  return (
    <div class="conversation">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
      <section class="scroller" ref={scroller} aria-label="Transcript" tabIndex={0}>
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
                  : "It can read, search and edit the workspace, and run commands in it."}
              </p>
              {isDemo && <Scenes />}
            </div>
          )}
        </div>
      </section>
      {!isAtEnd && <Button class="to-end" icon="arrowDown" label="Go to the latest" onClick={goToEnd} />}
    </div>
  );
}

/** Keeps the end in view as the transcript grows, until the reader scrolls up. A new turn follows again. */
function useFollowing(turnCount: number) {
  const scroller = useRef<HTMLElement>(null);
  const follows = useRef(true);
  const [isAtEnd, setAtEnd] = useState(true);
  const hasTurns = turnCount > 0;

  useLayoutEffect(() => {
    const box = scroller.current;
    if (!box?.firstElementChild || !hasTurns) return;
    let lastTop = 0;
    const measure = () => {
      const isNear = box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_END_PX;
      follows.current = isNear || (follows.current && box.scrollTop >= lastTop);
      lastTop = box.scrollTop;
      setAtEnd(follows.current);
    };
    // Opening a row is a wish to read it, not to be carried past it.
    const pause = (event: Event) => {
      if (event.target instanceof Element && event.target.closest(".fold-title, .more")) follows.current = false;
    };
    const resizes = new ResizeObserver(() => {
      if (follows.current) box.scrollTop = box.scrollHeight;
      measure();
    });
    resizes.observe(box);
    resizes.observe(box.firstElementChild);
    box.addEventListener("scroll", measure);
    box.addEventListener("click", pause, true);
    return () => resizes.disconnect();
  }, [hasTurns]);

  const goToEnd = () => {
    follows.current = true;
    if (hasTurns) scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
  };
  useLayoutEffect(goToEnd, [turnCount]);
  return { scroller, isAtEnd, goToEnd };
}
