import type { Task } from "candor-client";

/** For a command that was killed on a host that cannot find every process, such as macOS. */
export function Survivors({ task }: { task: Task | undefined }) {
  return task?.may_have_survivors ? (
    <p class="note">A daemon that it started may still be running. Its host cannot find every process.</p>
  ) : null;
}
