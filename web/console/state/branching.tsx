// Making checkpoints and forks. Both belong to the session and not to their panel, so that one which a reload cut off is
// finished though the panel is closed.

import type { KeyedOptions, Schemas } from "candor-client";
import { type ComponentChildren, createContext } from "preact";
import { useContext, useEffect } from "preact/hooks";
import { type Creation, useCreation } from "./actions.js";
import { type LiveSession, useScope } from "./live.js";
import { navigate } from "./route.js";
import { recall, remember } from "./storage.js";

interface Branching {
  saving: Creation<Schemas["CheckpointRequest"]>;
  forking: Creation<Schemas["ForkRequest"]>;
}

const BranchingContext = createContext<Branching | undefined>(undefined);

export function BranchingProvider({ children }: { children: ComponentChildren }) {
  const { live } = useScope();
  const { api, transcript } = live;
  const { changedAt, checkpoints } = transcript.history;
  const situation = `${Boolean(transcript.running)} ${changedAt} ${checkpoints.size}`;
  const saving = useCreation({
    name: `${api.id}.checkpoint`,
    send: (request: Schemas["CheckpointRequest"], options) => api.createCheckpoint(request, options),
    situation,
  });
  const forking = useCreation({
    name: `${api.id}.fork`,
    send: (request: Schemas["ForkRequest"], options) => fork(live, request, options),
    onMade: navigate,
    situation,
  });
  // Once the session has moved on, a request is for another point than the one whose reply was lost.
  useEffect(() => saving.abandon, [situation]);
  useEffect(() => forking.abandon, [situation]);
  return <BranchingContext.Provider value={{ saving, forking }}>{children}</BranchingContext.Provider>;
}

export function useBranching(): Branching {
  const branching = useContext(BranchingContext);
  if (!branching) throw new Error("This view belongs in a panel.");
  return branching;
}

/** Returns the fork's id. */
async function fork(live: LiveSession, request: Schemas["ForkRequest"], options: KeyedOptions): Promise<string> {
  const { id, title, left_out } = await live.api.fork(request, options);
  remember(`${id}.lacks.${live.api.id}`, left_out);
  if (title && title === live.session?.title) {
    // Else the list has two rows that look the same. The fork exists, so a failure here is none of the request's.
    await live.candor
      .session(id)
      .update({ title: `Fork of ${title}` })
      .catch(() => undefined);
  }
  return id;
}

/** What a fork's copy of the files lacks. Only the reply to the request says so, and so only the tab that made it knows. */
export const lackedBy = (forkId: string, originalId: string) =>
  recall<Schemas["LeftOutPath"][]>(`${forkId}.lacks.${originalId}`);
