import { messageOf } from '../../lib/base/errors.ts';
import { canonical } from '../../lib/base/json.ts';
import { NotReady, readyOf } from '../../lib/deployment/format.ts';
import type { FunctionStatus, ReadyCondition, ReconcileFunction } from '../../lib/deployment/format.ts';
import { functionPath, REQUEST_ANNOTATION } from '../../lib/deployment/names.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import type { KubeClient } from '../../lib/kube/types.ts';

const MESSAGE_LENGTH = 2000;

export type Running = Pick<FunctionStatus, 'revision' | 'serving'>;
export type Readiness = Pick<ReadyCondition, 'reason' | 'message'>;

export function readinessOf(error: unknown): Readiness {
  if (error instanceof NotReady) return { reason: error.reason, message: error.message };
  if (!isApiError(error, 403)) return { reason: 'Unavailable', message: messageOf(error) };
  return { reason: 'Forbidden', message: `${error.message}. Apply the function's RBAC, or deploy it again.` };
}

/** Writes the status unless it says this already. It fails with a 409 if the object has changed meanwhile. */
export async function writeStatus(
  client: KubeClient,
  fn: ReconcileFunction,
  { revision, serving }: Running,
  { reason, message }: Readiness,
): Promise<ReconcileFunction> {
  const { name, generation: observedGeneration, annotations } = fn.metadata;
  const before = readyOf(fn);
  const ready = reason === 'Serving' ? 'True' : 'False';
  const lastTransitionTime =
    before?.status === ready ? before.lastTransitionTime : new Date().toISOString().replace(/\.\d+Z$/, 'Z');
  const text = message.slice(0, MESSAGE_LENGTH).toWellFormed();
  const status: FunctionStatus = {
    ...{ observedGeneration, observedRequest: annotations?.[REQUEST_ANNOTATION], revision, serving },
    conditions: [{ type: 'Ready', status: ready, reason, message: text, observedGeneration, lastTransitionTime }],
  };
  if (canonical(status) === canonical(fn.status)) return fn;
  return client.request({ method: 'PUT', path: `${functionPath(name)}/status`, body: { ...fn, status } });
}
