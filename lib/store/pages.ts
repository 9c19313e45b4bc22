import type { Page } from './store.ts';

const CHUNK = 500;

/** Every page of a scan, cut into chunks small enough for one commit. */
export async function* chunks<T>(page: (cursor: string | undefined) => Promise<Page<T>>): AsyncGenerator<T[]> {
  let cursor: string | undefined;
  do {
    const { items, cursor: next } = await page(cursor);
    for (let from = 0; from < items.length; from += CHUNK) yield items.slice(from, from + CHUNK);
    cursor = next;
  } while (cursor !== undefined);
}
