// Bundles the console into the server crate, which embeds it.

import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { build } from "esbuild";
import { output } from "./output.js";

const web = resolve(import.meta.dirname, "..");
const outdir = resolve(web, "../crates/server/console");
const read = (path) => readFile(resolve(web, path), "utf8");
const emit = (name, content) => output(resolve(outdir, name), content, "npm run build");

const BUNDLED = { preact: "LICENSE", marked: "LICENSE.md", "character-entities-html4": "license" };

const { outputFiles } = await build({
  absWorkingDir: web,
  entryPoints: [
    { in: "console/main.tsx", out: "app" },
    { in: "console/styles/index.css", out: "app" },
  ],
  outdir,
  bundle: true,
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

for (const file of outputFiles) await emit(file.path, file.text);
for (const name of ["index.html", "icon.svg"]) await emit(name, await read(`console/${name}`));
await emit("licenses.txt", (await Promise.all(notices)).join("\n"));
