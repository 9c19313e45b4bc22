import { LRUCache } from 'lru-cache';
import { toJson } from '../../../lib/base/deep-json.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';

const MAX_CHARS = 16 * 1024 * 1024;
/** It bounds how long data stays in memory, and how long a function can read it after it has lost the right to. */
const KEPT_MS = 10 * 60_000;

/**
 * The Secrets that one function has fetched on this replica, so that one which has not changed is not fetched again.
 * They are in this process's memory alone. The cache's metadata says whether a copy is still the current one.
 */
export class FetchedSecrets {
  readonly #byUid = new LRUCache<string, Stored>({
    maxSize: MAX_CHARS,
    sizeCalculation: (stored) => toJson(stored).length,
    ttl: KEPT_MS,
    ttlAutopurge: true,
  });

  keep(secret: Stored): void {
    this.#byUid.set(secret.object.metadata.uid, secret);
  }

  /** The Secret with its data, if it was fetched at exactly this version. */
  at({ uid, resourceVersion }: { uid: string; resourceVersion: string }): Stored | undefined {
    const secret = this.#byUid.get(uid);
    return secret?.object.metadata.resourceVersion === resourceVersion ? secret : undefined;
  }

  clear(): void {
    this.#byUid.clear();
  }
}
