import { LRUCache } from 'lru-cache';
import type { ResourceRef } from '../../lib/kube/types.ts';

/** What one server has shown about a kind. Forgetting it costs a refused request. */
export interface KindFacts {
  noStreamingList?: true;
  plainJson?: true;
  /** Objects of the kind may be in the cache, and must be deleted if the kind is removed. */
  listed?: true;
  /** Its CRD may not be read, and the log has said so. */
  crdRefused?: boolean;
}

export interface KnownKinds {
  of(resource: ResourceRef): KindFacts;
}

/** What ingest has learned of one API server. It outlives terms, so that a new one repeats no refused request. */
export function createKnownKinds(): KnownKinds {
  const kinds = new LRUCache<string, KindFacts>({ max: 1000, memoMethod: () => ({}) });
  return { of: ({ apiVersion, kind }) => kinds.memo(`${apiVersion}/${kind}`) };
}
