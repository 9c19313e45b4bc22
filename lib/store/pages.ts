export interface Page<T> {
  items: T[];
  /** Absent on the last page. An item that is there throughout is on some page, and may be on two. */
  cursor?: string;
}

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
