import type { Schemas } from "candor-client";
import { useState } from "preact/hooks";
import { serverNow } from "../../state/connection.js";
import { useLoad } from "../../state/hooks.js";
import { exact } from "../../state/words.js";
import { Refused } from "../../ui/controls.js";
import type { Accounts } from "./accounts.js";

const USAGE_EVERY_MS = 30_000;
const DAY_MS = 86_400_000;
const PERIODS = { "Last 24 hours": 1, "Last 7 days": 7, "Last 30 days": 30, "All time": 0 };

type Attempt = Schemas["Attempt"];

const sum = (attempts: Attempt[], count: (attempt: Attempt) => number) =>
  exact(attempts.reduce((total, attempt) => total + count(attempt), 0));

const COLUMNS: Record<string, (attempt: Attempt) => number> = {
  Requests: () => 1,
  Failed: (attempt) => Number(!attempt.succeeded),
  Input: (attempt) => attempt.usage.input_tokens,
  Output: (attempt) => attempt.usage.output_tokens,
};

export function TenantUsage({ name, accounts }: { name: string; accounts: Accounts }) {
  const [days, setDays] = useState(1);
  return (
    <section aria-label="Usage">
      <header>
        <h2>Usage</h2>
        <select aria-label="Period" value={days} onChange={(event) => setDays(Number(event.currentTarget.value))}>
          {Object.entries(PERIODS).map(([label, days]) => (
            <option key={label} value={days}>
              {label}
            </option>
          ))}
        </select>
      </header>
      <Report key={days} name={name} days={days} accounts={accounts} />
    </section>
  );
}

function Report({ name, days, accounts }: { name: string; days: number; accounts: Accounts }) {
  const from = () => (days ? new Date(serverNow() - days * DAY_MS).toISOString() : undefined);
  const { value, error } = useLoad(() => accounts.usage(name, from()), days, USAGE_EVERY_MS);
  if (error || !value) return <Refused error={error} />;
  const [{ total }] = value.pages;
  const attempts = value.pages.flatMap((page) => page.attempts);
  const totals = {
    "Input tokens": exact(total.input_tokens),
    "Output tokens": exact(total.output_tokens),
    "Input read from cache": exact(total.cache_read_tokens),
    "Not reported, so estimated": (value.hasMore ? "At least " : "") + sum(attempts, (each) => each.unreported_tokens),
  };
  return (
    <>
      <dl class="tokens">
        {Object.entries(totals).map(([label, count]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{count}</dd>
          </div>
        ))}
      </dl>
      {attempts.length > 0 && <ByModel attempts={attempts} />}
      {value.hasMore && <small>The table covers only the period's first {exact(attempts.length)} requests.</small>}
    </>
  );
}

function ByModel({ attempts }: { attempts: Attempt[] }) {
  const models = [...new Set(attempts.map((attempt) => attempt.model))].toSorted();
  return (
    <table>
      <thead>
        <tr>
          {["Model", ...Object.keys(COLUMNS)].map((label) => (
            <th key={label} scope="col">
              {label}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {models.map((model) => (
          <tr key={model}>
            <th scope="row">{model}</th>
            {Object.entries(COLUMNS).map(([label, count]) => (
              <td key={label}>{sum(attempts, (attempt) => (attempt.model === model ? count(attempt) : 0))}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
