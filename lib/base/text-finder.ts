/** Texts are indexed by this many first characters, so none may be shorter. */
export const SHORTEST = 6;

/** How a cut is marked: by us, by `console.log`, and in the errors of `JSON.parse`. */
const CUT = /["'`]?(?:…|\.\.\.)/y;

/** Five bits a character, so that the hash holds the last six and nothing of those before. */
const roll = (hash: number, code: number): number => ((hash << 5) ^ (code & 31)) & 0x3fffffff;

function hashOfStart(text: string): number {
  let hash = 0;
  for (let at = 0; at < SHORTEST; at++) hash = roll(hash, text.charCodeAt(at));
  return hash;
}

/** Finds any of a changing set of texts in one pass, however many there are. */
export class TextFinder {
  /** By the hash of their start: the texts, each with how often it was added. */
  readonly #wanted = new Map<number, Map<string, number>>();

  add(text: string): void {
    const hash = hashOfStart(text);
    const alike = this.#wanted.get(hash) ?? new Map<string, number>();
    this.#wanted.set(hash, alike.set(text, (alike.get(text) ?? 0) + 1));
  }

  /** Undoes one `add`. */
  remove(text: string): void {
    const hash = hashOfStart(text);
    const alike = this.#wanted.get(hash);
    const count = alike?.get(text) ?? 0;
    if (count > 1) alike?.set(text, count - 1);
    else if (alike?.delete(text) && alike.size === 0) this.#wanted.delete(hash);
  }

  /** Where they are, in order. Places that overlap are joined. The start of one counts too, if a cut follows it. */
  find(text: string): [start: number, end: number][] {
    const places: [number, number][] = [];
    for (let at = 0, hash = 0; at < text.length; at++) {
      hash = roll(hash, text.charCodeAt(at));
      const start = at + 1 - SHORTEST;
      const alike = start >= 0 && this.#wanted.get(hash);
      if (!alike) continue;
      for (const wanted of alike.keys()) {
        const end = endOfMatch(text, start, wanted);
        if (end === undefined) continue;
        const last = places.at(-1);
        if (last && start < last[1]) last[1] = Math.max(last[1], end);
        else places.push([start, end]);
      }
    }
    return places;
  }
}

function endOfMatch(text: string, start: number, wanted: string): number | undefined {
  let length = 0;
  while (length < wanted.length && text.charCodeAt(start + length) === wanted.charCodeAt(length)) length++;
  CUT.lastIndex = start + length;
  return length === wanted.length || (length >= SHORTEST && CUT.test(text)) ? start + length : undefined;
}
