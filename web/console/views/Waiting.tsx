// What approvals and questions share. Both are cards of the class `approval`.

import { useElapsed, useNow } from "../state/hooks.js";
import { useScope } from "../state/live.js";
import { duration } from "../state/words.js";

const UNREAD_MS = 600;

/** True for a card's first moment, when a click on it was meant for whatever was there before. */
export const useIsUnread = () => !useElapsed(UNREAD_MS);

/** Moves the keyboard to the first card that waits, one Tab short of its buttons, so that no stray key answers it. */
export function useGoToWaiting(): () => void {
  const { showPanel } = useScope();
  return () => {
    const card = document.querySelector<HTMLElement>(".approval");
    if (!card) return;
    const go = () => {
      card.scrollIntoView({ block: "nearest" });
      card.querySelector<HTMLElement>("footer")?.focus();
    };
    if (card.checkVisibility()) return go();
    // With little room, a panel takes the place of the transcript.
    showPanel(undefined);
    requestAnimationFrame(go);
  };
}

export function Countdown({
  request,
  otherwise,
}: {
  request: { timestamp: string; timeout_seconds: number };
  otherwise: string;
}) {
  const left = Math.round((Date.parse(request.timestamp) - useNow()) / 1000) + request.timeout_seconds;
  return <small title={`With no answer by then, ${otherwise}`}>{duration(left * 1000)} left</small>;
}
