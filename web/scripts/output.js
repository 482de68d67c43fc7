// Generated files are committed. With `--check`, a script compares instead of writing, and fails on drift.

import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, relative } from "node:path";

export async function output(path, content, command) {
  if (!process.argv.includes("--check")) {
    await mkdir(dirname(path), { recursive: true });
    return writeFile(path, content);
  }
  if ((await readFile(path, "utf8").catch(() => undefined)) !== content) {
    console.error(`${relative(".", path)} is out of date. Run \`${command}\` in web/, and commit the result.`);
    process.exitCode = 1;
  }
}
