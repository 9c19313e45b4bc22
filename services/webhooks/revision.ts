import type { RunnableFunction } from '../../lib/function-host/runnable.ts';
import { admissionEndpoints, type AdmissionParts } from './admission.ts';
import type { Endpoint } from './server.ts';
import { WarmProcess } from './warm-process.ts';

/** One revision of a function with webhooks, on this replica. */
export interface Revision {
  readonly fn: RunnableFunction;
  /** Those of its `mutate` and `validate`. */
  readonly endpoints: [route: string, Endpoint][];
  /** Absent if it has neither. */
  readonly process?: WarmProcess;
}

/** Resolves once its process has started, or failed to. */
export async function loadRevision(parts: AdmissionParts, fn: RunnableFunction): Promise<Revision> {
  if (!fn.manifest.admission) return { fn, endpoints: [] };
  const process = new WarmProcess(parts, fn);
  const endpoints = await admissionEndpoints(parts, fn, process);
  await process.warm();
  return { fn, endpoints, process };
}
