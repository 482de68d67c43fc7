// When the control that has the focus goes away, a browser gives the focus to the body. Typing would then fire shortcuts.

/** False on a phone, whose keyboard is on the screen and has no Shift Enter. */
export const hasKeyboard = () => matchMedia("(pointer: fine)").matches;

/** Whether a key in a text box sends its text. On a phone Enter starts a new line, and only a button sends. */
export const sendsText = ({ key, isComposing, ctrlKey, metaKey, shiftKey }: KeyboardEvent) =>
  key === "Enter" && !isComposing && (ctrlKey || metaKey || (hasKeyboard() && !shiftKey));

/** Moves a focus that was lost to the open dialog, or else to the prompt. */
export function keepFocus(): void {
  let last: Element | undefined;
  const track = ({ target }: Event) => {
    if (target instanceof Element) last = target;
  };
  addEventListener("focusin", track);
  // Safari does not focus a button that is clicked.
  addEventListener("click", track, true);
  new MutationObserver(() => {
    if (!last || last.isConnected || document.activeElement !== document.body) return;
    last = undefined;
    const home = document.querySelector<HTMLElement>(hasKeyboard() ? ".composer textarea" : ".scroller");
    (document.querySelector<HTMLElement>("dialog[open] button") ?? home)?.focus({ preventScroll: true });
  }).observe(document.body, { childList: true, subtree: true });
}
