import { LRUCache } from 'lru-cache';
import type { Batch } from '../../lib/event-log/event-log.ts';
import type { Commit, Digest, SourceCache, SourceState } from '../../lib/store/source-cache.ts';

/** For all sources of a replica together. That is about 15,000 objects with a few labels each. */
const REMEMBERED_BYTES = 8 * 1024 * 1024;
/** A digest and its place in the cache, without its name and tags. */
const DIGEST_BYTES = 400;

/** The digests that this replica's dispatchers have committed lately. */
export type RecentDigests = LRUCache<string, { digest: Digest; of: { complete: boolean } }>;

export function createRecentDigests(maxBytes = REMEMBERED_BYTES): RecentDigests {
  return new LRUCache({
    maxSize: maxBytes,
    sizeCalculation: ({ digest }, id) => digest.tags.reduce((sum, tag) => sum + tag.length, DIGEST_BYTES + id.length),
    dispose: ({ of }, _, reason) => void (reason === 'evict' && (of.complete = false)),
  });
}

let recalls = 0;

/**
 * Spares a dispatcher the round trip that reads back what it has itself committed. Nobody else can write a source's
 * digests while it holds the lease. Ingest can open another term, and then the next commit is refused.
 */
export class Recall {
  readonly #store: Pick<SourceCache, 'load'>;
  readonly #source: string;
  readonly #recent: RecentDigests | undefined;
  /** Keeps its entries apart from those of the source's earlier dispatchers, which are never read again. */
  readonly #prefix = `${++recalls} `;
  /** `complete`: the source was empty at first and no digest has been forgotten, so a name that is not here is new. */
  readonly #knowledge = { complete: false };
  #state: SourceState | undefined;

  /** Without `recent` it remembers nothing, which suits a store in this process. */
  constructor(store: Pick<SourceCache, 'load'>, source: string, recent: RecentDigests | undefined) {
    this.#store = store;
    this.#source = source;
    this.#recent = recent;
  }

  /** `state` is as of when the lease was taken. */
  start(state: SourceState): void {
    this.#knowledge.complete = state.sync === '';
  }

  /** As the store's `load`. Only the batch that is next in a term that it knows is answered from memory. */
  async load({ term, sequence }: Batch, names: string[]): ReturnType<SourceCache['load']> {
    const [state, recent] = [this.#state, this.#recent];
    if (recent && state?.term === term && state.sequence + 1 === sequence) {
      const digests = names.map((name) => recent.get(this.#prefix + name)?.digest);
      if (this.#knowledge.complete || !digests.includes(undefined)) return { state, digests };
    }
    const loaded = await this.#store.load(this.#source, names);
    this.#state = loaded.state;
    return loaded;
  }

  /** Call it with every commit that the store has answered. After one that it has not, this must not be used again. */
  note({ changes = [], state }: Commit, accepted: boolean): void {
    this.#state = accepted ? this.#state && { ...this.#state, ...state } : undefined;
    if (!accepted || !this.#recent) return;
    for (const { name, digest } of changes) {
      const id = this.#prefix + name;
      if (!digest) this.#recent.delete(id);
      // One that is larger than the whole cache is not kept.
      else if (!this.#recent.set(id, { digest, of: this.#knowledge }).has(id)) this.#knowledge.complete = false;
    }
  }
}
