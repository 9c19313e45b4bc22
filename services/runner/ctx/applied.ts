import type { KubeObject } from '../../../lib/kube/types.ts';
import { UNKNOWN_VERSION, type KeyState } from '../../../lib/store/key-state.ts';
import { later } from '../consistency/read-your-writes.ts';

/**
 * What a run has applied, and how far the cache must be to hold all that its key has. That is kept apart from the key's
 * other writes, because a delete gives no version, and every prune that deleted would send the next to the API server.
 */
export class Applied {
  readonly #objects = new Set<string>();
  /** By kind, for the kinds that the key prunes: the last apply of its earlier runs. */
  readonly #earlier: Map<string, string>;
  readonly #now = new Map<string, { highest?: string; unanswered: number }>();

  constructor(before: KeyState['applied']) {
    this.#earlier = new Map(Object.entries(before ?? {}));
  }

  has(groupKind: string, key: string): boolean {
    return this.#objects.has(`${groupKind} ${key}`);
  }

  async note(groupKind: string, key: string, apply: () => Promise<KubeObject>): Promise<KubeObject> {
    this.#objects.add(`${groupKind} ${key}`);
    const kind = this.#now.get(groupKind) ?? { unanswered: 0 };
    this.#now.set(groupKind, kind);
    kind.unanswered++;
    const object = await apply();
    kind.unanswered--;
    kind.highest = later(kind.highest, object.metadata.resourceVersion);
    return object;
  }

  follows(groupKind: string): boolean {
    return this.#earlier.has(groupKind);
  }

  /** With no record of the kind, `lastWrite` stands in, and a record begins. */
  async earlier(groupKind: string, lastWrite: () => Promise<string | undefined>): Promise<string> {
    const version = this.#earlier.get(groupKind) ?? (await lastWrite()) ?? '0';
    this.#earlier.set(groupKind, version);
    return version;
  }

  toState(): KeyState['applied'] {
    const known = [...this.#earlier].flatMap(([groupKind, earlier]) => {
      const now = this.#now.get(groupKind);
      const version = now?.unanswered ? UNKNOWN_VERSION : later(earlier, now?.highest)!;
      return version === UNKNOWN_VERSION ? [] : [[groupKind, version] as const];
    });
    return known.length > 0 ? Object.fromEntries(known) : undefined;
  }
}
