import { isApiError } from '../../../lib/kube/api-error.ts';
import { isSecret } from '../../../lib/kube/paths.ts';
import type { ResourceRef } from '../../../lib/kube/types.ts';
import { nameOf } from '../../../lib/store/names.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';
import { addressIn, installedKind, type Address } from '../address.ts';
import { childrenIn } from '../consistency/children.ts';
import { getLive, inGroups } from '../consistency/live.ts';
import { readBeforeWrite } from '../consistency/read.ts';
import { write } from '../consistency/write.ts';
import type { Call } from '../run.ts';
import { appliedAsChild } from './applied.ts';
import { livePrimaryState } from './child-writes.ts';

/** `ctx.prune`: deletes the children that the function has applied for this primary, and this run has not. */

const ATTEMPTS = 8;

interface Leftover {
  address: Address;
  stored: Stored;
}

function isLeftover({ run }: Call, groupKind: string, stored: Stored): boolean {
  const { metadata } = stored.object;
  return (
    !metadata.deletionTimestamp &&
    !run.applied.has(groupKind, nameOf(metadata)) &&
    appliedAsChild(stored, run.manager, run.object.metadata.uid)
  );
}

/** Every kind is looked at before anything is deleted, so that one which is not synced stops them all. */
async function findLeftovers(call: Call, resource: ResourceRef | undefined): Promise<Leftover[]> {
  const { run } = call;
  const owned = run.scope.declared.filter(
    ({ role, declaration: { apiVersion, kind } }) =>
      role === 'owns' && (!resource || (resource.apiVersion === apiVersion && resource.kind === kind)),
  );
  if (resource && owned.length === 0) {
    throw new Error(`ctx.prune deletes only children. Add ${resource.kind} (${resource.apiVersion}) to \`owns\`.`);
  }
  if (run.primaryState !== 'alive') return [];
  const found = new Map<string, Leftover>();
  for (const declared of owned) {
    const kind = await installedKind(run, declared.declaration);
    if (!kind) continue;
    await inGroups(await childrenIn(call, kind, declared), async (cached) => {
      const { metadata } = cached.object;
      const address = addressIn(run, kind, metadata.name, metadata.namespace);
      if (run.applied.has(kind.groupKind, address.key)) return;
      // The cache does not hold who wrote which fields of a Secret, since that names its keys.
      const unrecorded = isSecret(kind.info) && !cached.applied;
      const stored = unrecorded ? (run.fetchedSecret(metadata) ?? (await getLive(call, address))) : cached;
      if (stored && isLeftover(call, kind.groupKind, stored))
        found.set(stored.object.metadata.uid, { address, stored });
    });
  }
  return [...found.values()];
}

/** Deletes the object only as it was judged. If it has changed since, it is judged again. */
async function deleteLeftover(call: Call, { address, stored: found }: Leftover): Promise<boolean> {
  const { run } = call;
  const { uid } = found.object.metadata;
  let stored: Stored | undefined = found;
  for (let attempt = 1; stored?.object.metadata.uid === uid && isLeftover(call, address.groupKind, stored); attempt++) {
    const preconditions = { uid, resourceVersion: stored.object.metadata.resourceVersion };
    const body = { propagationPolicy: 'Background', preconditions };
    try {
      await write(call, address, { verb: 'delete', body, fields: {}, before: stored });
      run.children.remove(address.id);
      run.ownEvents.made(`-${uid}`);
      return true;
    } catch (error) {
      if (isApiError(error, 404)) return false;
      if (!isApiError(error, 409) || attempt === ATTEMPTS) throw error;
      ({ stored } = await readBeforeWrite(call, address, { live: true }));
    }
  }
  return false;
}

export async function prune(call: Call, resource: ResourceRef | undefined): Promise<string[]> {
  const leftovers = await findLeftovers(call, resource);
  // The cache may not show a deletion of the primary yet, and that one may be meant to leave its children behind.
  if (leftovers.length === 0 || (await livePrimaryState(call)) !== 'alive') return [];
  const deleted = await inGroups(leftovers, (leftover) => deleteLeftover(call, leftover));
  return leftovers.flatMap(({ address }, index) => (deleted[index] ? address.name : [])).sort();
}
