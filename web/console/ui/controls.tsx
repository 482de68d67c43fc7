import type { ComponentChildren, JSX } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { mayHaveActed, messageOf } from "../state/problems.js";
import { plural, type Status } from "../state/words.js";
import { Icon, type IconName } from "./Icon.js";

type ButtonProps = JSX.IntrinsicElements["button"] & {
  look?: "primary" | "quiet" | "danger";
  icon?: IconName;
  /** For a button that may show only its icon. */
  label?: string;
};

/** One that is `disabled` only says so, and ignores clicks. Really disabled, it would lose the focus. */
export function Button({ look, icon, label, children, class: extra, disabled, onClick, ...rest }: ButtonProps) {
  const classes = ["button", look, !children && "square", extra].filter(Boolean).join(" ");
  return (
    <button
      type="button"
      class={classes}
      aria-label={label}
      title={label}
      aria-disabled={disabled ? true : undefined}
      onClick={disabled ? (event) => event.preventDefault() : onClick}
      {...rest}
    >
      {icon && <Icon name={icon} />}
      {children && <span>{children}</span>}
    </button>
  );
}

export function Badge({ label, tone }: Status) {
  return <span class={`badge ${tone}`}>{label}</span>;
}

/** Why something that was asked for did not happen. */
export function Refused({ error }: { error: unknown }) {
  return error ? (
    <p class="refused" role="alert">
      {messageOf(error)}
    </p>
  ) : null;
}

export function CopyButton({ text, label }: { text: string; label: string }) {
  const [isCopied, setCopied] = useState(false);
  useEffect(() => {
    const timer = isCopied ? setTimeout(setCopied, 1500, false) : undefined;
    return () => clearTimeout(timer);
  }, [isCopied]);
  // A page served over plain HTTP has no clipboard.
  if (!navigator.clipboard) return null;
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => setCopied(true),
      () => setCopied(false),
    );
  return <Button look="quiet" class="small copy" icon={isCopied ? "check" : "copy"} label={label} onClick={copy} />;
}

/** A row that opens. What it holds is not drawn until then. */
export function Fold(props: {
  title: ComponentChildren;
  class?: string;
  opens?: boolean;
  children: ComponentChildren;
}) {
  const [choice, setChoice] = useState<boolean>();
  const isOpen = choice ?? props.opens ?? false;
  return (
    <div class={`fold ${props.class ?? ""}`}>
      <button type="button" class="fold-title" data-repeats aria-expanded={isOpen} onClick={() => setChoice(!isOpen)}>
        {props.title}
        <Icon name="chevron" />
      </button>
      {isOpen && <div class="fold-body">{props.children}</div>}
    </div>
  );
}

const ROWS_AT_FIRST = 12;

/** The first rows of a list, and the rest on request. */
export function Rows<Item>(props: { items: Item[]; noun: string; children(item: Item): ComponentChildren }) {
  const [shown, setShown] = useState(ROWS_AT_FIRST);
  const left = props.items.length - shown;
  return props.items.length === 0 ? null : (
    <div>
      <ul class="ledger">{props.items.slice(0, shown).map(props.children)}</ul>
      {left > 0 && (
        <Button look="quiet" class="small more" onClick={() => setShown(shown * 50)}>
          {`Show ${plural(left, `more ${props.noun}`)}`}
        </Button>
      )}
    </div>
  );
}

export function Dialog(props: { title: string; onClose(): void; children: ComponentChildren }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  // A dialog that gives way to another is closed too, and that must not dismiss its successor.
  const dismissed = () => dialog.current && props.onClose();
  useLayoutEffect(() => {
    const [element, opener] = [dialog.current, document.activeElement];
    element?.showModal();
    element?.querySelector("input")?.focus();
    return () => {
      element?.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={dismissed}>
      <header>
        <h2 id={titleId}>{props.title}</h2>
        <Button look="quiet" icon="close" label="Close" onClick={props.onClose} />
      </header>
      {props.children}
    </dialog>
  );
}

/** A dialog's way out. It cannot call back a request that has gone out, so it then promises no more than "Hide". */
export function Dismiss(props: { action: { isBusy: boolean; error?: unknown }; label?: string; onClick(): void }) {
  const { action, label = "Cancel", onClick } = props;
  return <Button onClick={onClick}>{action.isBusy || mayHaveActed(action.error) ? "Hide" : label}</Button>;
}

export function Field(props: { label: string; hint?: string; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is the child
    <label class="field">
      <span>{props.label}</span>
      {props.children}
      {props.hint && <small>{props.hint}</small>}
    </label>
  );
}

export function Checkbox({ label, hint, ...input }: JSX.IntrinsicElements["input"] & { label: string; hint: string }) {
  return (
    <label class="checkbox">
      <input {...input} type="checkbox" />
      <span>{label}</span>
      <small>{hint}</small>
    </label>
  );
}

/** A sentence of the server's, in which backticks mark code. */
export function Sentence({ text }: { text: string }) {
  return (
    <span>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</span>
  );
}

/** A submit handler that reads the form's fields by name, trimmed. */
export function onSubmit(handle: (field: (name: string) => string, data: FormData) => void) {
  return (event: JSX.TargetedSubmitEvent<HTMLFormElement>) => {
    event.preventDefault();
    const data = new FormData(event.currentTarget);
    handle((name) => String(data.get(name) ?? "").trim(), data);
  };
}
