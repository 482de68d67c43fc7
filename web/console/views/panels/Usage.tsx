import { useLoad } from "../../state/hooks.js";
import { useScope } from "../../state/live.js";
import { loadSpent } from "../../state/usage.js";
import { exact } from "../../state/words.js";
import { Refused } from "../../ui/controls.js";

const RUNNING_EVERY_MS = 5000;

/** From the server's ledger, which also counts the turns that failed. */
export function Usage() {
  const { api, transcript } = useScope().live;
  const status = [...transcript.turns.values()].findLast((turn) => turn.status)?.status;
  return (
    <>
      {status && (
        <div>
          <h3>
            Context window <small>{status.context_percent}% full</small>
          </h3>
          <progress aria-label="Context window" max={100} value={status.context_percent} />
        </div>
      )}
      <Tokens title="This session" sessionId={api.id} everyMs={transcript.running ? RUNNING_EVERY_MS : undefined} />
      <Tokens title="All your sessions" />
      <small>
        Subagents, retries and summaries count. Where a provider reports nothing, as for a reply that was cut off, the
        server estimates. Your limits count that too.
      </small>
    </>
  );
}

function Tokens({ title, sessionId, everyMs }: { title: string; sessionId?: string; everyMs?: number }) {
  const { candor, transcript } = useScope().live;
  const { value, error } = useLoad(
    () => loadSpent(candor, sessionId),
    transcript.running?.turnId ?? transcript.lastId,
    everyMs,
  );
  if (error || !value) return <Refused error={error} />;
  const { reported, unreported, hasMore } = value;
  const rows = {
    Input: exact(reported.input_tokens),
    Output: exact(reported.output_tokens),
    "Input read from cache": exact(reported.cache_read_tokens),
    "Input written to cache": exact(reported.cache_write_tokens),
    "Not reported, so estimated": `${hasMore ? "At least " : ""}${exact(unreported)}`,
  };
  return (
    <div>
      <h3>{title}</h3>
      <dl class="tokens">
        {Object.entries(rows).map(([name, count]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{count}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}
