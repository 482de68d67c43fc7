import { useScope } from "../state/live.js";
import type { Outbox } from "../state/prompts.js";
import { Icon } from "../ui/Icon.js";

export const DEMO_MODEL = "demo/scripted";

type Scene = [word: string, label: string, prompt: string];

/** The demo plays the scene of the first word in a prompt that names one, so each prompt holds just its own. */
const GROUPS: Record<string, Scene[]> = {
  "When things fail": [
    ["crash", "Failure after a command", "Apply the migration (crash)"],
    ["unknown", "Outcome unknown", "Deploy the service (unknown)"],
    ["fatal", "Fatal tool failure", "Test the project (fatal)"],
    ["retry", "Reply cut off and retried", "Answer on a bad connection (retry)"],
    ["loop", "Stuck in a loop", "Find the needle (loop)"],
    ["unavailable", "Provider outage", "Ask during an outage (unavailable)"],
    ["auth", "Key refused", "Ask with a bad key (auth)"],
    ["quota", "Out of credit", "Ask with no credit (quota)"],
    ["rejected", "Request rejected", "Send a bad request (rejected)"],
    ["overflow", "Context overflow", "Send too much (overflow)"],
  ],
  "When things work": [
    ["edit", "Edit with approval", "Write a greeting, then edit it"],
    ["run", "Command with live output", "Run the checks"],
    ["subagent", "Subagent", "Hand this to a subagent"],
    ["task", "Background task", "Build as a background task"],
    ["read", "Read only", "Read the workspace"],
    ["image", "Image", "Make an image of a chart"],
    ["slow", "Slow reply", "Give me a slow answer"],
    ["flood", "5,000 events", "Flood the transcript"],
  ],
};

export function Scenes({ outbox, onPicked }: { outbox: Outbox; onPicked?(): void }) {
  const { live, goToLatest } = useScope();
  const play = ([word, label, text]: Scene) => {
    // A session's fatal tools are fixed when it is made.
    const needsOwn = word === "fatal" && !live.session?.fatal_tools.includes("bash_run");
    const newSession = needsOwn ? { title: label, model: DEMO_MODEL, fatal_tools: ["bash_run"] } : undefined;
    outbox.start({ text, images: [], ifBusy: "queue", isScene: true, newSession });
    goToLatest();
    onPicked?.();
  };
  return (
    <div class="scenes">
      {Object.entries(GROUPS).map(([group, scenes]) => (
        <section key={group}>
          <h3>{group}</h3>
          {scenes.map((scene) => (
            <button key={scene[0]} type="button" onClick={() => play(scene)}>
              <Icon name="play" />
              {scene[1]}
            </button>
          ))}
        </section>
      ))}
    </div>
  );
}
