import { isApiError } from '../../../lib/kube/api-error.ts';
import { forFunction } from '../../../lib/kube/normalize.ts';
import { resourcePath } from '../../../lib/kube/paths.ts';
import { getIfPresent } from '../../../lib/kube/requests.ts';
import type { KubeObject } from '../../../lib/kube/types.ts';
import { handed } from '../../../lib/manifest/declared.ts';
import { UNKNOWN_VERSION } from '../../../lib/store/key-state.ts';
import { reached } from '../../../lib/store/resource-version.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';
import { addressIn, kindFor, type Address } from '../address.ts';
import { versionOf } from '../consistency/read-your-writes.ts';
import type { Guard } from '../consistency/write.ts';
import type { Call } from '../run.ts';
import { asksTheSame, stateOfPrimary, type PrimaryState } from './collector.ts';

/** How soon a key looks again at a primary whose next change may not pass `changed`. */
export const RECHECK_MS = 1000;

/** Fetches the primary, and notes whether it is being deleted. */
export async function livePrimary(call: Call): Promise<KubeObject | undefined> {
  const { info } = await kindFor(call, call.scope.manifest.for);
  const raw = await getIfPresent(call, resourcePath(info, call.primary.object.metadata));
  const state = stateOfPrimary(call.primary.uid, raw);
  if (state !== 'alive') call.primary.state = state;
  return raw && forFunction(raw, { ...info, metadataOnly: false });
}

/** The primary's state as the API server has it now. A deletion cannot be taken back, so a known one needs no request. */
export async function livePrimaryState(call: Call): Promise<PrimaryState> {
  if (call.primary.state === 'alive') await livePrimary(call);
  return call.primary.state;
}

/**
 * Asked before anything is deleted for the spec's sake. The cache may not show a newer spec, which may want the object
 * again, or a deletion that is meant to leave the children behind.
 */
export async function primaryIsAsGiven(call: Call): Promise<boolean> {
  const { primary } = call;
  const live = primary.state === 'alive' ? await livePrimary(call) : undefined;
  if (!live || primary.state !== 'alive') return false;
  const seen = (object: KubeObject): KubeObject => handed(call.scope.declared[0], object);
  if (asksTheSame(seen(live), primary.given!, seen(primary.object), primary.sameSpec)) return true;
  call.dependencies.recheckIn(RECHECK_MS);
  return false;
}

/**
 * Writes to the primary go one after another, each given the object as the one before has left it. Each is guarded, so
 * that none lands on a successor or undoes another controller's.
 */
export function writePrimary(
  call: Call,
  part: 'status' | 'metadata',
  send: (address: Address, guard: Guard) => Promise<Stored>,
): Promise<KubeObject> {
  const { primary, journal } = call;
  const [declared] = call.scope.declared;
  const write = async (): Promise<KubeObject> => {
    const address = addressIn(call, await kindFor(call, declared.declaration), primary.object.metadata);
    const seen = journal.object(address.id);
    const unknown =
      seen === UNKNOWN_VERSION ||
      (seen && !reached(versionOf(primary.stored), versionOf(seen))) ||
      (part === 'status' && declared.declaration.metadataOnly === true);
    try {
      primary.stored = await send(address, { uid: primary.uid, before: unknown ? undefined : primary.stored });
    } catch (error) {
      if (isApiError(error, 404) || (isApiError(error, 409) && !error.details?.kind)) {
        primary.gone = true;
        // The next run must not be given the old object again.
        journal.earlier[address.groupKind] = UNKNOWN_VERSION;
      }
      throw error;
    }
    return handed(declared, primary.object);
  };
  return (primary.lastWrite = primary.lastWrite?.then(write, write) ?? write());
}
