// The panels beside the transcript. A row here gives one its button, its shortcut and its line in the list of keys.

import type { ComponentType } from "preact";
import { type Panel, useScope } from "../../state/live.js";
import type { Transcript } from "../../state/transcript.js";
import { Button } from "../../ui/controls.js";
import type { IconName } from "../../ui/Icon.js";
import { Changes } from "./Changes.js";
import { Checkpoints } from "./Checkpoints.js";
import { Tasks } from "./Tasks.js";
import { Usage } from "./Usage.js";

interface PanelKind {
  tab: string;
  label: string;
  icon: IconName;
  shortcut: string;
  /** Drawn only while the panel is open. */
  View: ComponentType<Panel>;
  /** A number for its button. */
  count?(transcript: Transcript): number;
}

export const PANELS: PanelKind[] = [
  { tab: "changes", label: "Changes", icon: "diff", shortcut: "c", View: Changes },
  {
    tab: "tasks",
    label: "Tasks",
    icon: "terminal",
    shortcut: "t",
    View: Tasks,
    count: ({ background }) => background.size,
  },
  { tab: "checkpoints", label: "Checkpoints", icon: "flag", shortcut: "k", View: Checkpoints },
  { tab: "usage", label: "Usage", icon: "chart", shortcut: "u", View: Usage },
];

export function Inspector({ panel }: { panel: Panel }) {
  const { showPanel } = useScope();
  const kind = PANELS.find(({ tab }) => tab === panel.tab);
  return kind ? (
    <section class="inspector" aria-label={kind.label}>
      <header>
        <h2>{kind.label}</h2>
        <Button look="quiet" icon="close" label="Close the panel" onClick={() => showPanel(undefined)} />
      </header>
      <kind.View {...panel} />
    </section>
  ) : null;
}
