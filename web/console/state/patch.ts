// Reads a unified diff into rows with line numbers.

export interface Row {
  kind: "added" | "removed" | "same" | "hunk" | "remark";
  text: string;
  before?: number;
  after?: number;
}

export interface FilePatch {
  path: string;
  rows: Row[];
  added: number;
  removed: number;
  /** A preview has only its first rows. The counts are still those of the whole change. */
  isCut?: boolean;
}

const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;
/** The server's last line in a preview that is too long. It may come in the middle of a hunk. */
const CUT = /^\[The preview ends here\. The whole change is \+(\d+) -(\d+) lines\.\]$/;
/** Git's commonest headers, in plain words. Any other, such as an executable's mode, is shown as it is. */
const REMARKS = new Map([
  ["new file mode 100644", "New file"],
  ["deleted file mode 100644", "Deleted file"],
  ["GIT binary patch", "Binary file"],
]);

/** Inside a hunk it goes by the hunk's counts, so that a removed line `-- x` is never taken for a header. */
export function parsePatch(patch: string): FilePatch[] {
  const files: FilePatch[] = [];
  const begin = (path: string): FilePatch => {
    const file = { path, rows: [], added: 0, removed: 0 };
    files.push(file);
    return file;
  };
  let file: FilePatch | undefined;
  let [before, after, leftBefore, leftAfter] = [0, 0, 0, 0];
  // After `diff --git`, the lines `---` and `+++` belong to the same file. Elsewhere they begin one.
  let [awaitsSides, isBinary] = [false, false];

  for (const line of patch.replace(/\n$/, "").split("\n")) {
    const cut = CUT.exec(line);
    if (file && cut) {
      Object.assign(file, { added: Number(cut[1]), removed: Number(cut[2]), isCut: true });
      leftBefore = leftAfter = 0;
    } else if (file && (leftBefore > 0 || leftAfter > 0) && /^[-+ ]|^$/.test(line)) {
      const kind = line[0] === "+" ? "added" : line[0] === "-" ? "removed" : "same";
      const row: Row = { kind, text: line.slice(1) };
      if (kind !== "added") [row.before, leftBefore] = [before++, leftBefore - 1];
      if (kind !== "removed") [row.after, leftAfter] = [after++, leftAfter - 1];
      if (kind !== "same") file[kind]++;
      file.rows.push(row);
    } else if (line.startsWith("diff --git ")) {
      file = begin(pathOf(line.slice(line.search(/ "?b\//) + 1)));
      [awaitsSides, isBinary] = [true, false];
    } else if (line.startsWith("--- ") || line.startsWith("+++ ")) {
      const isOldSide = line.startsWith("-");
      if (!file || (isOldSide && !awaitsSides)) file = begin("");
      const path = line.slice(4) === "/dev/null" ? file.path : pathOf(line.slice(4));
      if (!isOldSide && file.path && file.path !== path)
        file.rows.push({ kind: "remark", text: `Moved from ${file.path}` });
      file.path = path;
      awaitsSides = false;
    } else if (line && !isBinary && !line.startsWith("index ")) {
      const hunk = HUNK.exec(line);
      const number = (group: number) => Number(hunk?.[group] ?? 1);
      if (hunk) [before, leftBefore, after, leftAfter] = [number(1), number(2), number(3), number(4)];
      isBinary = line === "GIT binary patch";
      file ??= begin("");
      file.rows.push({ kind: hunk ? "hunk" : "remark", text: REMARKS.get(line) ?? line });
    }
  }
  return files;
}

const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

/** Git puts an unusual name in quotes, with C's escapes and with its UTF-8 in octal. */
function pathOf(header: string): string {
  const name = header.replace(/\t.*/, "");
  const unquoted = /^"(.*)"$/.exec(name)?.[1]?.replace(/(?:\\[0-7]{3})+|\\(.)/g, (run, letter?: string) => {
    if (letter) return ESCAPES[letter] ?? letter;
    return new TextDecoder().decode(Uint8Array.from(run.slice(1).split("\\"), (octal) => Number.parseInt(octal, 8)));
  });
  return (unquoted ?? name).replace(/^[ab]\//, "");
}
