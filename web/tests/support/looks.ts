import { join } from "node:path";
import type { Page } from "playwright-core";
import { assertAccessible } from "./browser.js";

const LOOKS = [
  ["light", { width: 1360, height: 820 }],
  ["dark", { width: 1360, height: 820 }],
  ["dark", { width: 380, height: 700 }],
  ["light", { width: 380, height: 700 }],
] as const;

/** Checks a screen in light and dark, wide and narrow. With `CANDOR_SCREENSHOTS=FOLDER` it saves a picture of each. */
export async function assertAccessibleInEachLook(page: Page, name: string): Promise<void> {
  const [folder, before] = [process.env.CANDOR_SCREENSHOTS, page.viewportSize()];
  for (const [colorScheme, viewport] of LOOKS) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(viewport);
    await assertAccessible(page);
    if (folder) await page.screenshot({ path: join(folder, `${name}-${colorScheme}-${viewport.width}.png`) });
  }
  if (before) await page.setViewportSize(before);
}
