import { isApiError } from '../../../lib/kube/api-error.ts';
import type { KubeObject } from '../../../lib/kube/types.ts';
import { UNKNOWN_VERSION } from '../../../lib/store/key-state.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';
import { kindFor, addressIn, type Address } from '../address.ts';
import { handed } from '../declared.ts';
import type { Call } from '../run.ts';
import { guardedPatch, type Guard } from './guarded-patch.ts';

/** Writes to the primary. Each is guarded, so that none lands on a successor or undoes another controller's. */

/** Writes to the primary go one after another, each given the object as the one before has left it. */
export function writePrimary(
  call: Call,
  part: 'status' | 'metadata',
  send: (address: Address, guard: Guard) => Promise<Stored>,
): Promise<KubeObject> {
  const { run } = call;
  const [declared] = run.scope.declared;
  const write = async (): Promise<KubeObject> => {
    const { uid, name, namespace } = run.object.metadata;
    const address = addressIn(run, await kindFor(run, declared.declaration), name, namespace);
    const unknown =
      run.known.object(address.id) === UNKNOWN_VERSION ||
      (part === 'status' && declared.declaration.metadataOnly === true);
    try {
      run.primary = await send(address, { uid, stored: unknown ? undefined : run.primary });
    } catch (error) {
      if (isApiError(error, 404) || (isApiError(error, 409) && !error.details?.kind)) {
        run.primaryGone = true;
        // The next run must not be given the old object again.
        run.known.earlier[address.groupKind] = UNKNOWN_VERSION;
      }
      throw error;
    }
    return handed(declared, run.object);
  };
  return (run.primaryWrites = run.primaryWrites.then(write, write));
}

function patchMetadata(
  call: Call,
  build: (object: KubeObject) => Record<string, unknown> | undefined,
): Promise<KubeObject> {
  return writePrimary(call, 'metadata', (address, guard) => guardedPatch(call, address, guard, build));
}

/** The object that comes back lacks the finalizer only if its deletion began first. */
export function addFinalizer(call: Call, finalizer: string): Promise<KubeObject> {
  return patchMetadata(call, ({ metadata: { finalizers = [], deletionTimestamp } }) => {
    if (deletionTimestamp || finalizers.includes(finalizer)) return undefined;
    return { metadata: { finalizers: [...finalizers, finalizer] } };
  });
}

export function removeFinalizer(call: Call, finalizer: string): Promise<KubeObject> {
  return patchMetadata(call, ({ metadata: { finalizers = [] } }) => {
    if (!finalizers.includes(finalizer)) return undefined;
    return { metadata: { finalizers: finalizers.filter((each) => each !== finalizer) } };
  });
}
