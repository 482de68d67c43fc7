import { recall, remember } from "./storage.js";

export const NEXT_THEME = { system: "light", light: "dark", dark: "system" } as const;
export type Theme = keyof typeof NEXT_THEME;

export function storedTheme(): Theme {
  const theme = recall("localStorage", "theme");
  return theme === "light" || theme === "dark" ? theme : "system";
}

export function applyTheme(theme: Theme): void {
  document.documentElement.dataset.theme = theme;
  remember("localStorage", "theme", theme === "system" ? "" : theme);
}
