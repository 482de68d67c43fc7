// The manual's links lead somewhere, and its index leads to every page.

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { test } from "node:test";
import { marked } from "marked";

const ROOT = resolve(import.meta.dirname, "../..");
const INDEX = join(ROOT, "docs/README.md");
const PAGES = readdirSync(join(ROOT, "docs"), { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".md"))
  .map((name) => join(ROOT, "docs", name));

/** A page's relative links, and the anchors that GitHub gives its headings. */
function parse(page: string) {
  const links: { href: string; file: string; anchor?: string }[] = [];
  const anchors = new Set<string>();
  marked.walkTokens(marked.lexer(readFileSync(page, "utf8")), (token) => {
    if ((token.type === "link" || token.type === "image") && !URL.canParse(token.href)) {
      const [path, anchor] = token.href.split("#");
      links.push({ href: token.href, file: path ? resolve(dirname(page), path) : page, anchor });
    } else if (token.type === "heading") {
      const words = token.text.toLowerCase().replace(/[^\p{L}\p{N} _-]/gu, "");
      anchors.add(words.replaceAll(" ", "-"));
    }
  });
  return { links, anchors };
}

const parsed = new Map(
  [join(ROOT, "README.md"), join(ROOT, "CONTRIBUTING.md"), ...PAGES].map((page) => [page, parse(page)]),
);

test("each relative link names a file that exists, and a heading in it", () => {
  const broken = [...parsed].flatMap(([page, { links }]) =>
    links
      .filter(({ file, anchor }) => !existsSync(file) || (anchor && !parsed.get(file)?.anchors.has(anchor)))
      .map(({ href }) => `${relative(ROOT, page)}: ${href}`),
  );
  assert.deepEqual(broken, []);
});

test("the index links to every page", () => {
  const listed = parsed.get(INDEX)?.links.map(({ file }) => file) ?? assert.fail("The manual has no index.");
  const missing = PAGES.filter((page) => page !== INDEX && !listed.includes(page));
  assert.deepEqual(missing, []);
});
