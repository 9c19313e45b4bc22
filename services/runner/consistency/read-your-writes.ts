import { UNKNOWN_VERSION, type LastWrittenVersions } from '../../../lib/store/key-state.ts';
import { reached } from '../../../lib/store/resource-version.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';

/**
 * A run never reads a state older than its key's writes. For each kind, a key keeps the resourceVersion of its last
 * write. Until the cache has reached that version, reads of the kind come from a write's response or from the API server.
 */

const versionOf = (stored: Stored): string => stored.object.metadata.resourceVersion;

export function later(a: string | undefined, b: string | undefined): string | undefined {
  if (a === undefined || b === undefined) return a ?? b;
  if (a === UNKNOWN_VERSION || b === UNKNOWN_VERSION) return UNKNOWN_VERSION;
  return reached(a, b) ? a : b;
}

/** Whether a cache at this checkpoint holds the write that made `written`. With no write, any cache will do. */
export function cacheHolds(checkpoint: string, written: string | undefined): boolean {
  return written === undefined || (written !== UNKNOWN_VERSION && reached(checkpoint, written));
}

export interface Knowledge {
  checkpoint: string;
  /** The object as this run last wrote it or read it live. */
  seen?: Stored | typeof UNKNOWN_VERSION;
  /** The last write of the kind by the key's earlier runs. */
  writtenEarlier?: string;
  /** The answer to this replica's last write of the object, if it is still remembered. */
  response?: Stored;
}

/** Where a read of one object comes from: the cache, the API server, or a newer copy that is at hand. */
export function whereToRead({ checkpoint, seen, writtenEarlier, response }: Knowledge): 'cache' | 'live' | Stored {
  if (seen === UNKNOWN_VERSION) return 'live';
  if (seen) return cacheHolds(checkpoint, versionOf(seen)) ? 'cache' : seen;
  if (cacheHolds(checkpoint, writtenEarlier)) return 'cache';
  return response && cacheHolds(versionOf(response), writtenEarlier) ? response : 'live';
}

/** What a run knows that the cache may not: the key's earlier writes, its own, and what it has read live. */
export class Known {
  /** The last writes of the key's earlier runs. */
  readonly earlier: LastWrittenVersions;
  /** By kind: the highest version that this run has written, and how many of its writes have no answer. */
  readonly #kinds = new Map<string, { highest?: string; unanswered: number }>();
  /** By object id. `UNKNOWN_VERSION` when only the API server can say what became of it. */
  readonly #objects = new Map<string, Stored | typeof UNKNOWN_VERSION>();

  constructor(earlier: LastWrittenVersions) {
    this.earlier = { ...earlier };
  }

  object(id: string): Stored | typeof UNKNOWN_VERSION | undefined {
    return this.#objects.get(id);
  }

  /** Of two answers that cross on the way, the newer stays. */
  saw(id: string, stored: Stored | undefined): void {
    const known = this.#objects.get(id);
    if (stored && typeof known === 'object' && reached(versionOf(known), versionOf(stored))) return;
    this.#objects.set(id, stored ?? UNKNOWN_VERSION);
  }

  /** Called before a write is sent. Until `answered`, nobody knows whether it has landed. */
  sending(kind: string, id: string): void {
    const entry = this.#kinds.get(kind) ?? { unanswered: 0 };
    this.#kinds.set(kind, entry);
    entry.unanswered++;
    this.#objects.set(id, UNKNOWN_VERSION);
  }

  /** The write made this version, or with none, it was refused. */
  answered(kind: string, resourceVersion?: string): void {
    const entry = this.#kinds.get(kind)!;
    entry.unanswered--;
    entry.highest = later(entry.highest, resourceVersion);
  }

  /** To the function a skipped write is a write, so the key must never again read behind the version that excused it. */
  skipped(kind: string, resourceVersion: string): void {
    const { highest, unanswered = 0 } = this.#kinds.get(kind) ?? {};
    this.#kinds.set(kind, { highest: later(highest, resourceVersion), unanswered });
  }

  /** This run's last write of a kind. */
  written(kind: string): string | undefined {
    const entry = this.#kinds.get(kind);
    return entry?.unanswered ? UNKNOWN_VERSION : entry?.highest;
  }

  /** The key's last writes, for its next run. */
  toState(): LastWrittenVersions {
    const versions = { ...this.earlier };
    for (const kind of this.#kinds.keys()) {
      const version = later(versions[kind], this.written(kind));
      if (version !== undefined) versions[kind] = version;
    }
    return versions;
  }
}
