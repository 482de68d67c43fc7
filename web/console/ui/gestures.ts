// One gesture does one thing. The first half of a double click often changes the page, so that its second half lands
// on another button: the next approval, or Stop. These listeners drop that half before any view sees it.

import { hasKeyboard } from "./focus.js";

const REPEAT_WITHIN_MS = 500;
const REPEAT_WITHIN_PX = 12;

/** Buttons that only change the view, such as a fold, opt out with `data-repeats`. */
const ACTS = "button:not([data-repeats])";

export function dropRepeatedGestures(): void {
  dropSecondClicks();
  dropSecondEnters();
}

function dropSecondClicks(): void {
  let first: MouseEvent | undefined;
  // `detail` counts clicks by the system's own setting, but some phones do not count taps in it.
  const isRepeat = (event: MouseEvent) =>
    first !== undefined && (event.detail > 1 || (!hasKeyboard() && isSecondTap(first, event)));
  const screen = (event: MouseEvent) => {
    // A key or a script made it.
    if (event.detail === 0) return;
    if (isRepeat(event)) drop(event);
    else if (event.type === "click") first = within(event, ACTS) ? event : undefined;
  };
  // Its `mousedown` would move the focus, or select a word.
  addEventListener("mousedown", screen, true);
  addEventListener("click", screen, true);
}

const isSecondTap = (first: MouseEvent, second: MouseEvent) =>
  second.timeStamp - first.timeStamp < REPEAT_WITHIN_MS &&
  Math.hypot(second.clientX - first.clientX, second.clientY - first.clientY) < REPEAT_WITHIN_PX;

/** Enter on a button can move the focus to the prompt or into a dialog, where a second Enter would send it. */
function dropSecondEnters(): void {
  let first: KeyboardEvent | undefined;
  const forgetFirst = () => {
    first = undefined;
  };
  const screen = (event: KeyboardEvent) => {
    if (event.key !== "Enter") forgetFirst();
    else if (first && (event.repeat || event.timeStamp - first.timeStamp < REPEAT_WITHIN_MS)) drop(event);
    else first = within(event, `${ACTS}, input, .secret, .question textarea`) ? event : undefined;
  };
  addEventListener("keydown", screen, true);
  addEventListener("input", forgetFirst, true);
  addEventListener("pointerdown", forgetFirst, true);
}

const within = ({ target }: Event, selector: string) => target instanceof Element && target.closest(selector) !== null;

function drop(event: Event): void {
  event.preventDefault();
  event.stopImmediatePropagation();
}
