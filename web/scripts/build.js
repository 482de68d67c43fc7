// Bundles the console into the server crate, which embeds it.
//
// Each file of `console/chunks/` becomes a script of that name, which `console.rs` must list. All of them import the
// app, so esbuild puts that in one shared chunk: `app.js`, which the page loads.

import { createHash } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { build } from "esbuild";
import { output } from "./output.js";

const web = resolve(import.meta.dirname, "..");
const outdir = resolve(web, "../crates/server/console");
const read = (path) => readFile(resolve(web, path), "utf8");
const emit = (name, content) => output(resolve(outdir, name), content, "npm run build");

const BUNDLED = {
  preact: "LICENSE",
  marked: "LICENSE.md",
  "character-entities-html4": "license",
  "@xterm/xterm": "LICENSE",
  "@xterm/addon-fit": "LICENSE",
};
/** Stands in `app.js` for the digest of all the output, until that is known. */
const PLACEHOLDER = "BUILD_DIGEST";

const chunks = (await readdir(resolve(web, "console/chunks"))).toSorted().map((file) => basename(file, ".ts"));

const { outputFiles } = await build({
  absWorkingDir: web,
  entryPoints: [
    ...chunks.map((name) => ({ in: `console/chunks/${name}.ts`, out: name })),
    { in: "console/styles/index.css", out: "app" },
  ],
  outdir,
  bundle: true,
  splitting: true,
  chunkNames: "app",
  define: { BUILD: JSON.stringify(PLACEHOLDER) },
  minify: true,
  lineLimit: 2000,
  format: "esm",
  target: ["chrome123", "firefox124", "safari17.5"],
  banner: { js: "/*! Built from web/console. Includes the packages in licenses.txt. */" },
  write: false,
});

const notices = Object.entries(BUNDLED).map(
  async ([name, file]) => `${name}\n${"=".repeat(name.length)}\n\n${await read(`node_modules/${name}/${file}`)}`,
);

const digest = createHash("sha256")
  .update(outputFiles.map((file) => file.text).join())
  .digest("hex");

for (const file of outputFiles) await emit(file.path, file.text.replace(PLACEHOLDER, digest));
await emit("build.txt", `${digest}\n`);
for (const name of ["index.html", "icon.svg"]) await emit(name, await read(`console/${name}`));
await emit("licenses.txt", (await Promise.all(notices)).join("\n"));
