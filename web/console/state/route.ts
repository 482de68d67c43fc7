import { useEffect, useState } from "preact/hooks";

const PREFIX = "#/sessions/";

export const hrefOf = (sessionId?: string) => (sessionId ? PREFIX + sessionId : "#/");

export function navigate(sessionId?: string): void {
  location.hash = hrefOf(sessionId);
}

/** The id of the session in the address. */
export function useRoute(): string | undefined {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return hash.startsWith(PREFIX) ? /^[\w-]+/.exec(hash.slice(PREFIX.length))?.[0] : undefined;
}
