// Keeps the latest part of the transcript in view as it grows, until the reader scrolls up.

import { useMemo, useState } from "preact/hooks";

const NEAR_END_PX = 48;
const APPROVAL_MARGIN_PX = 16;

export interface Following {
  /** The `ref` of the box that scrolls. Its first child is what grows. */
  attach(box: HTMLElement | null): void;
  /** Follows again. Only the reader's own gestures call this. */
  goToLatest(): void;
}

export function useFollowing(): [isFollowing: boolean, Following] {
  const [isFollowing, setFollowing] = useState(true);
  return [isFollowing, useMemo(() => follower(setFollowing), [])];
}

function follower(onChange: (follows: boolean) => void): Following {
  let box: HTMLElement | null = null;
  let follows = true;
  let lastTop = 0;

  const setFollows = (next: boolean) => {
    follows = next;
    onChange(next);
  };
  const noticeScrolling = () => {
    // Behind a panel it has no size, and no position to go by.
    if (!box?.clientHeight) return;
    const below = box.scrollHeight - box.scrollTop - box.clientHeight;
    if (below < 2 || (box.scrollTop > lastTop && below < NEAR_END_PX)) setFollows(true);
    else if (box.scrollTop < lastTop) setFollows(false);
    lastTop = box.scrollTop;
  };
  const keepUp = () => {
    if (!box?.querySelector(".turn") || !follows) return;
    box.scrollTop = latestTop(box);
    lastTop = box.scrollTop;
  };
  const resizes = new ResizeObserver(() => {
    // The event of a scroll in this frame may be still to come.
    noticeScrolling();
    keepUp();
  });
  // Opening a row is a wish to read it, not to be carried past it.
  const pause = (event: Event) => {
    if (event.target instanceof Element && event.target.closest(".fold-title, .more")) setFollows(false);
  };

  return {
    attach(next) {
      box = next;
      resizes.disconnect();
      if (!box?.firstElementChild) return;
      resizes.observe(box);
      resizes.observe(box.firstElementChild);
      box.addEventListener("scroll", noticeScrolling);
      box.addEventListener("click", pause, true);
    },
    goToLatest() {
      setFollows(true);
      keepUp();
    },
  };
}

/** The end, unless what has come after a waiting approval or question would push that out of view. */
function latestTop(box: HTMLElement): number {
  const card = box.querySelector(".approval")?.getBoundingClientRect();
  if (!card) return box.scrollHeight;
  const origin = box.getBoundingClientRect().top - box.scrollTop;
  // Of a card that is taller than the box, the end is shown, where its buttons are.
  return Math.max(card.top - APPROVAL_MARGIN_PX, card.bottom + APPROVAL_MARGIN_PX - box.clientHeight) - origin;
}
