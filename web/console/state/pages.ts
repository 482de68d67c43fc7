// Reading the API's paged lists, and its 404s.

import { type Paging, ProblemError } from "candor-client";

const ROWS_PER_PAGE = 1000;
const MAX_PAGES = 5;

export interface Paged<Page> {
  pages: [Page, ...Page[]];
  /** The list goes on past what was read. */
  hasMore: boolean;
}

/** Reads the first 5,000 rows of a list. */
export async function readPages<Page extends { next_cursor?: string | null }>(
  read: (paging: Paging) => Promise<Page>,
): Promise<Paged<Page>> {
  let page = await read({ limit: ROWS_PER_PAGE });
  const pages: Paged<Page>["pages"] = [page];
  while (page.next_cursor && pages.length < MAX_PAGES) {
    page = await read({ limit: ROWS_PER_PAGE, cursor: page.next_cursor });
    pages.push(page);
  }
  return { pages, hasMore: Boolean(page.next_cursor) };
}

/** For `catch`: what is not there gives `undefined`. To a delete, that says that it was done already. */
export function unlessMissing(error: unknown): undefined {
  if (!(error instanceof ProblemError && error.status === 404)) throw error;
}
