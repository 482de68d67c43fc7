// People build clients against the demo's failures, so each must be the one that docs/start/demo.md promises.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { type Ending, endingOf } from "candor-client";
import { type Server, startServer } from "./support/server.js";

const manual = readFileSync(new URL("../../docs/start/demo.md", import.meta.url), "utf8");
const rows = [...manual.matchAll(/^\| `(\w+)`[^|]*\| `(\w+)` \| `(\w+)` \| `(\w+)` \|$/gm)];
assert.ok(rows.length > 0, "docs/start/demo.md has no table of failures.");

let server: Server;
before(async () => {
  server = await startServer();
});
after(() => server.stop());

for (const [, word = "", ...promised] of rows) {
  test(`the ${word} scene fails as the manual says, and a resume completes`, async () => {
    const fatal_tools = word === "fatal" ? ["bash_run"] : [];
    const session = server.candor.session(
      (await server.candor.createSession({ approval_policy: "yolo", fatal_tools })).id,
    );
    let failure: Extract<Ending, { type: "Error" }> | undefined;
    for await (const event of session.prompt(word)) {
      if (word === "slow" && event.type === "StreamDelta") await session.cancel(event.turn_id ?? undefined);
      if (event.type === "Error") failure = event;
    }
    assert.deepEqual([failure?.code, failure?.effects.state, failure?.effects.retry], promised);
    const ending = await endingOf(session.resume());
    assert.equal(ending.type === "TurnEnd" && ending.completion_status, "completed");
  });
}
