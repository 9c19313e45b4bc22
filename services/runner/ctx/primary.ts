import { isRecord } from '../../../lib/base/json.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import type { KubeObject } from '../../../lib/kube/types.ts';
import { UNSURE } from '../../../lib/store/key-state.ts';
import { guardedPatch } from './guarded.ts';
import { handed } from './reads.ts';
import type { Call } from './run.ts';
import { kindFor, targetIn } from './target.ts';

/** Writes to the primary. Each is guarded, so that none lands on a successor or undoes another controller's. */

export interface Condition {
  type: string;
  status: string;
  reason: string;
  message: string;
}

type Build = (object: KubeObject) => Record<string, unknown> | undefined;

function patchPrimary(call: Call, part: 'status' | 'metadata', build: Build): Promise<KubeObject> {
  const { run } = call;
  const [declared] = run.scope.declared;
  const write = async (): Promise<KubeObject> => {
    const { uid, name, namespace } = run.object.metadata;
    const target = targetIn(run, await kindFor(run, declared.declaration), name, namespace);
    const subresource = part === 'status' && target.info.subresources.includes('status') ? 'status' : undefined;
    const unknown =
      run.ledger.object(target.id) === UNSURE || (part === 'status' && declared.declaration.metadataOnly === true);
    const stored = unknown ? undefined : run.primary;
    try {
      run.primary = await guardedPatch(call, target, { uid, stored, subresource }, build);
    } catch (error) {
      if (isApiError(error, 404) || (isApiError(error, 409) && !error.details?.kind)) {
        run.primaryGone = true;
        // The next run must not be given the old object again.
        run.ledger.earlier[target.mark] = UNSURE;
      }
      throw error;
    }
    return handed(declared, run.object);
  };
  return (run.primaryWrites = run.primaryWrites.then(write, write));
}

export function patchStatus(call: Call, status: Record<string, unknown>): Promise<KubeObject> {
  return patchPrimary(call, 'status', () => ({ status }));
}

export function setCondition(
  call: Call,
  condition: Condition,
  observedGeneration: number | undefined,
): Promise<KubeObject> {
  return patchPrimary(call, 'status', ({ status }) => {
    const others: unknown[] = isRecord(status) && Array.isArray(status.conditions) ? status.conditions : [];
    const before = others.filter(isRecord).find(({ type }) => type === condition.type);
    const since = before?.status === condition.status ? before.lastTransitionTime : undefined;
    const lastTransitionTime = since ?? new Date().toISOString().replace(/\.\d+Z$/, 'Z');
    const after = { ...condition, observedGeneration, lastTransitionTime };
    return {
      status: { conditions: before ? others.map((each) => (each === before ? after : each)) : [...others, after] },
    };
  });
}

/** The object that comes back lacks the finalizer only if its deletion began first. */
export function addFinalizer(call: Call, finalizer: string): Promise<KubeObject> {
  return patchPrimary(call, 'metadata', ({ metadata: { finalizers = [], deletionTimestamp } }) => {
    if (deletionTimestamp || finalizers.includes(finalizer)) return undefined;
    return { metadata: { finalizers: [...finalizers, finalizer] } };
  });
}

export function removeFinalizer(call: Call, finalizer: string): Promise<KubeObject> {
  return patchPrimary(call, 'metadata', ({ metadata: { finalizers = [] } }) => {
    if (!finalizers.includes(finalizer)) return undefined;
    return { metadata: { finalizers: finalizers.filter((each) => each !== finalizer) } };
  });
}
