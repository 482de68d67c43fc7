// Markdown's tokens become elements, and never HTML text. Raw HTML stays text, and an image is never loaded.

import { characterEntitiesHtml4 } from "character-entities-html4";
import { Lexer, type MarkedToken, type Token, type Tokens, type TokensList } from "marked";
import { type ComponentChildren, h } from "preact";
import { useMemo } from "preact/hooks";
import { CopyButton } from "./controls.js";
import { Pre } from "./Output.js";

/** Longer text is shown as it is: some Markdown takes quadratic time to read. */
const MAX_MARKDOWN_CHARS = 40_000;
const MAX_DEPTH = 24;
const ENTITIES: Record<string, string> = { ...characterEntitiesHtml4, apos: "'" };

export function Markdown({ text }: { text: string }) {
  const tokens = lex(text);
  if (!tokens) return <p class="verbatim">{text}</p>;
  const links = JSON.stringify(tokens.links);
  return (
    <div class="markdown">
      {tokens.map((token, index) => (
        <TopLevel key={index} token={token} links={links} />
      ))}
    </div>
  );
}

function lex(text: string): TokensList | undefined {
  try {
    return text.length > MAX_MARKDOWN_CHARS ? undefined : Lexer.lex(text, { gfm: true, breaks: true });
  } catch {
    // Nested deeply enough, it overflows the lexer's stack.
    return undefined;
  }
}

/** While a reply streams, only its last block is drawn again, unless it defines a link that an earlier one may use. */
function TopLevel({ token, links }: { token: Token; links: string }) {
  return useMemo(() => <>{draw(token as MarkedToken, 0)}</>, [token.raw, links]);
}

function draw(token: MarkedToken, depth: number): ComponentChildren {
  if (depth > MAX_DEPTH) return token.raw;
  const all = (tokens: Token[] = []) => tokens.map((inner) => draw(inner as MarkedToken, depth + 1));
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "paragraph":
      return <p>{all(token.tokens)}</p>;
    case "heading":
      // The page's own title is the first level.
      return h(`h${Math.max(token.depth, 2)}`, null, all(token.tokens));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return h(token.type, null, all(token.tokens));
    case "hr":
    case "br":
      return h(token.type, null);
    case "text":
      return token.tokens ? all(token.tokens) : token.text.replace(/&(#?\w+);/g, decodeEntity);
    case "escape":
      return token.text;
    case "codespan":
      return <code>{token.text}</code>;
    case "code":
      return (
        <div class="code">
          <Pre>{token.text}</Pre>
          <CopyButton text={token.text} label="Copy code" />
        </div>
      );
    case "list":
      return token.ordered ? <ol start={Number(token.start)}>{all(token.items)}</ol> : <ul>{all(token.items)}</ul>;
    case "list_item":
      return <li>{[token.task && (token.checked ? "☑ " : "☐ "), all(token.tokens)]}</li>;
    case "table": {
      const row = (tag: string, cells: Tokens.TableCell[]) => (
        <tr>{cells.map((cell) => h(tag, { class: cell.align ?? undefined }, all(cell.tokens)))}</tr>
      );
      return (
        <table>
          <thead>{row("th", token.header)}</thead>
          <tbody>{token.rows.map((cells) => row("td", cells))}</tbody>
        </table>
      );
    }
    case "link":
      return (
        <Link href={token.href} text={token.text}>
          {all(token.tokens)}
        </Link>
      );
    case "image":
      return <span class="unloaded" title={token.href}>{`Image not loaded: ${token.text || token.href}`}</span>;
    case "html":
      return token.block ? <p class="verbatim">{token.raw.trimEnd()}</p> : token.raw;
    default:
      return (token as Token).raw;
  }
}

function decodeEntity(source: string, name: string): string {
  const code = /^#(\d+|x[\da-f]+)$/i.test(name) ? Number(`0${name.slice(1)}`) : 0;
  if (code > 0 && code <= 0x10ffff) return String.fromCodePoint(code);
  return (Object.hasOwn(ENTITIES, name) && ENTITIES[name]) || source;
}

/** Only an absolute web or mail address is a link. Any other, such as a file's path, is shown beside its text. */
function Link({ href, text, children }: { href: string; text: string; children: ComponentChildren }) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) {
    const isSaid = !href || text.replaceAll("`", "") === href;
    return <>{isSaid ? children : [children, " (", <code key="href">{href}</code>, ")"]}</>;
  }
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer nofollow">
      {children}
    </a>
  );
}
