// The theme outlives the tab. Where a browser refuses `localStorage`, it lasts until a reload.

export const NEXT_THEME = { system: "light", light: "dark", dark: "system" } as const;
export type Theme = keyof typeof NEXT_THEME;

const NAME = "candor.theme";

export function storedTheme(): Theme {
  try {
    const theme = localStorage.getItem(NAME);
    return theme === "light" || theme === "dark" ? theme : "system";
  } catch {
    return "system";
  }
}

export function applyTheme(theme: Theme): void {
  document.documentElement.dataset.theme = theme;
  try {
    if (theme === "system") localStorage.removeItem(NAME);
    else localStorage.setItem(NAME, theme);
  } catch {
    return;
  }
}
