import { LRUCache } from 'lru-cache';
import type { ResourceRef } from '../../lib/kube/types.ts';

/** What one server has shown about a kind. Forgetting it costs a refused request. */
export interface KindMemory {
  noStreamingList?: true;
  plainJson?: true;
  /** Objects of the kind may have been handed on, so its disappearance must delete them. */
  listed?: true;
  /** Its CRD may not be read, and the log has said so. */
  crdRefused?: boolean;
}

export interface IngestMemory {
  of(resource: ResourceRef): KindMemory;
}

/** What ingest has learned of one API server. It outlives terms, so that a new one repeats no refused request. */
export function createIngestMemory(): IngestMemory {
  const kinds = new LRUCache<string, KindMemory>({ max: 1000, memoMethod: () => ({}) });
  return { of: ({ apiVersion, kind }) => kinds.memo(`${apiVersion}/${kind}`) };
}
