// The list of sessions, and the request for a new one.

import type { Candor, Schemas, Session, SessionOptions, SessionQuery } from "candor-client";
import type { Wait } from "./model.js";

/** A listing does not tell of questions, so this many of its running sessions are each asked. */
const MAX_ASKED = 8;

/** The most recently active first. */
export async function listSessions(candor: Candor, query: SessionQuery): Promise<Schemas["SessionList"]> {
  const list = await candor.sessions({ ...query, order: "activity" });
  const mayAsk = list.sessions.filter((each) => each.ask_user && each.turn_in_progress).slice(0, MAX_ASKED);
  const withQuestions = (session: Session) =>
    // One may have been deleted meanwhile, and that is no reason to lose the list.
    mayAsk.includes(session)
      ? candor
          .session(session.id)
          .get()
          .catch(() => session)
      : session;
  return { ...list, sessions: await Promise.all(list.sessions.map(withQuestions)) };
}

export function waitOf({ pending_approval, pending_questions }: Session): Wait | undefined {
  return pending_approval ? "approval" : pending_questions?.length ? "answer" : undefined;
}

/** The same options with each secret's value emptied, or `undefined` if they have no secret. */
export function withoutSecrets({ git, secrets = {}, ...others }: SessionOptions): SessionOptions | undefined {
  const names = Object.keys(secrets);
  if (names.length === 0 && !git?.token) return undefined;
  return {
    ...others,
    git: git && { ...git, token: git.token && "" },
    secrets: Object.fromEntries(names.map((name) => [name, ""])),
  };
}
