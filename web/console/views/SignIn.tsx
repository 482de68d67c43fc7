import { useAction } from "../state/actions.js";
import { Button, Field, onSubmit, Refused } from "../ui/controls.js";

const focus = (input: HTMLInputElement | null) => input?.focus();

export function SignIn({ wasSignedIn, onSignIn }: { wasSignedIn: boolean; onSignIn(key: string): Promise<void> }) {
  const action = useAction();
  return (
    <main class="sign-in">
      <form onInput={action.clearError} onSubmit={onSubmit((field) => action.run(() => onSignIn(field("key"))))}>
        <img src="console/icon.svg" alt="" width="40" height="40" />
        <h1>Sign in to Candor</h1>
        <p>{wasSignedIn ? "Your key has expired, or was revoked." : "This server needs a key."}</p>
        <Field label="API key" hint="Kept in this tab only, until you close it.">
          <input
            ref={focus}
            name="key"
            type="password"
            autocomplete="current-password"
            pattern="\s*[!-~]+\s*"
            required
          />
        </Field>
        <Refused error={action.error} />
        <Button look="primary" type="submit" disabled={action.isBusy}>
          Sign in
        </Button>
        <small>
          Make one with <code>candor keys create</code>.
        </small>
      </form>
    </main>
  );
}
