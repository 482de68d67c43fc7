// The panels beside the transcript. A row here gives one its button, its shortcut and its line in the list of keys.

import type { ComponentType } from "preact";
import { useState } from "preact/hooks";
import { type Panel, useScope } from "../../state/live.js";
import { recall, remember } from "../../state/storage.js";
import type { Transcript } from "../../state/transcript.js";
import { Button } from "../../ui/controls.js";
import type { IconName } from "../../ui/Icon.js";
import { lazy } from "../../ui/lazy.js";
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
  /** A place to work in: it is wider, fills its height, and is open again after a reload. */
  isWorkspace?: boolean;
  /** A number for its button. */
  count?(transcript: Transcript): number;
}

export const PANELS: PanelKind[] = [
  { tab: "files", label: "Files", icon: "folder", shortcut: "f", View: lazy("files"), isWorkspace: true },
  { tab: "terminal", label: "Terminal", icon: "shell", shortcut: "`", View: lazy("terminal"), isWorkspace: true },
  { tab: "previews", label: "Previews", icon: "window", shortcut: "p", View: lazy("previews"), isWorkspace: true },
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

/** A session's open panel. */
export function usePanel(sessionId: string): [Panel | undefined, (panel: Panel | undefined) => void] {
  const name = `${sessionId}.panel`;
  const [panel, setPanel] = useState(() => recall<Panel>(name));
  const show = (next: Panel | undefined) => {
    remember(name, PANELS.find(({ tab }) => tab === next?.tab)?.isWorkspace ? next : undefined);
    setPanel(next);
  };
  return [panel, show];
}

export function Inspector({ panel }: { panel: Panel }) {
  const { showPanel } = useScope();
  const kind = PANELS.find(({ tab }) => tab === panel.tab);
  return kind ? (
    <section class={`inspector ${kind.isWorkspace ? "workspace" : ""}`} aria-label={kind.label}>
      <header>
        <h2>{kind.label}</h2>
        <Button look="quiet" icon="close" label="Close the panel" onClick={() => showPanel(undefined)} />
      </header>
      <kind.View {...panel} />
    </section>
  ) : null;
}
