import { UNSURE, type RunRecord, type WriteMarks } from '../../../lib/store/key-state.ts';
import { reached, type Stored } from '../../../lib/store/store.ts';

const WRITES_KEPT = 10;
const ECHOES_KEPT = 32;

export function later(a: string | undefined, b: string | undefined): string | undefined {
  if (a === undefined || b === undefined) return a ?? b;
  if (a === UNSURE || b === UNSURE) return UNSURE;
  return reached(a, b) ? a : b;
}

class FirstFew {
  readonly #lines: string[] = [];
  #more = 0;

  add(line: string): void {
    if (this.#lines.length < WRITES_KEPT) this.#lines.push(line);
    else this.#more++;
  }

  get lines(): string[] {
    return this.#more > 0 ? [...this.#lines, `and ${this.#more} more`] : this.#lines;
  }
}

/** What a run knows that the cache may not: the key's earlier writes, its own, and what it has read live. */
export class Ledger {
  /** The marks of the key's earlier runs. */
  readonly earlier: WriteMarks;
  readonly #writes = new FirstFew();
  readonly #heldBack = new FirstFew();
  readonly echoes: string[] = [];
  readonly #kinds = new Map<string, { highest?: string; unsure: number }>();
  /** By object id. `UNSURE` when only the API server can say what became of it. */
  readonly #objects = new Map<string, Stored | typeof UNSURE>();

  constructor(earlier: WriteMarks) {
    this.earlier = { ...earlier };
  }

  object(id: string): Stored | typeof UNSURE | undefined {
    return this.#objects.get(id);
  }

  /** Of two answers that cross on the way, the newer stays. */
  saw(id: string, stored: Stored | undefined): void {
    const known = this.#objects.get(id);
    const version = (each: Stored): string => each.object.metadata.resourceVersion;
    if (stored && typeof known === 'object' && reached(version(known), version(stored))) return;
    this.#objects.set(id, stored ?? UNSURE);
  }

  /** Called before a write is sent: until `closed`, its outcome counts as unknown. */
  opened(kind: string, id: string, description: string): void {
    const entry = this.#kinds.get(kind) ?? { unsure: 0 };
    this.#kinds.set(kind, entry);
    entry.unsure++;
    this.#objects.set(id, UNSURE);
    this.sent(description);
  }

  sent(description: string): void {
    this.#writes.add(description);
  }

  heldBack(description: string): void {
    this.#heldBack.add(description);
  }

  /** For the key's history. */
  listed(): Pick<RunRecord, 'writes' | 'heldBack'> {
    const { lines } = this.#heldBack;
    return { writes: this.#writes.lines, heldBack: lines.length > 0 ? lines : undefined };
  }

  /** The write's outcome is known: it made this version, or with none, it was refused. */
  closed(kind: string, resourceVersion?: string): void {
    const entry = this.#kinds.get(kind)!;
    entry.unsure--;
    entry.highest = later(entry.highest, resourceVersion);
  }

  /** A write was not sent, because it would have changed nothing in this version. */
  skipped(kind: string, resourceVersion: string): void {
    const { highest, unsure = 0 } = this.#kinds.get(kind) ?? {};
    this.#kinds.set(kind, { highest: later(highest, resourceVersion), unsure });
  }

  echo(version: string): void {
    if (this.echoes.push(version) > ECHOES_KEPT) this.echoes.shift();
  }

  /** The mark of this run's own writes of a kind. */
  mark(kind: string): string | undefined {
    const entry = this.#kinds.get(kind);
    return entry?.unsure ? UNSURE : entry?.highest;
  }

  /** The marks to leave for the key's next run. */
  marks(): WriteMarks {
    const marks = { ...this.earlier };
    for (const kind of this.#kinds.keys()) {
      const mark = later(marks[kind], this.mark(kind));
      if (mark !== undefined) marks[kind] = mark;
    }
    return marks;
  }

  /** The versions that the key's latest writes made, this run's last. */
  echoesAfter(before: string[] = []): string[] | undefined {
    const all = [...before.slice(-4), ...this.echoes];
    return this.echoes.length > 0 ? all.slice(-ECHOES_KEPT) : before.length > 0 ? before : undefined;
  }
}
