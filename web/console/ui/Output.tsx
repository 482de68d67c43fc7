import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { plainText } from "../state/output.js";

/** A box that scrolls, and that the keyboard can therefore reach. */
export function Pre({ children, class: extra = "" }: { children: ComponentChildren; class?: string }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: Safari does not make a scrolling box focusable by itself
    <pre class={extra} tabIndex={0}>
      {children}
    </pre>
  );
}

/** What a tool printed. While it `isLive`, the end stays in view unless the reader has scrolled away. */
export function Output({ text, isLive = false }: { text: string; isLive?: boolean }) {
  const box = useRef<HTMLDivElement>(null);
  const lastHeight = useRef(0);
  useLayoutEffect(() => {
    const pre = isLive ? box.current?.firstElementChild : undefined;
    if (!pre) return;
    if (pre.scrollTop + pre.clientHeight >= lastHeight.current - 24) pre.scrollTop = pre.scrollHeight;
    lastHeight.current = pre.scrollHeight;
  });
  return (
    <div ref={box}>
      <Pre class="output">{plainText(text)}</Pre>
    </div>
  );
}
