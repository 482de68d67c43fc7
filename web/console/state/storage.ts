// A browser may refuse storage, or be out of it. The console then only forgets more.

type Area = "localStorage" | "sessionStorage";

export function recall(area: Area, name: string): string {
  try {
    return window[area].getItem(`candor.${name}`) ?? "";
  } catch {
    return "";
  }
}

/** An empty value forgets it. */
export function remember(area: Area, name: string, value: string): void {
  try {
    if (value) window[area].setItem(`candor.${name}`, value);
    else window[area].removeItem(`candor.${name}`);
  } catch {
    return;
  }
}

/** Forgets the key and every draft. */
export function forgetTab(): void {
  try {
    for (const name of Object.keys(sessionStorage)) if (name.startsWith("candor.")) sessionStorage.removeItem(name);
  } catch {
    return;
  }
}
