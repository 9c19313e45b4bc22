/**
 * Whether a primary was deleted with the policy `Orphan`, so that its marked children must stay.
 *
 * Such a deletion adds the finalizer `orphan`, and the garbage collector takes it off within moments, perhaps while no
 * replica is watching. To get a lasting trace, the platform's entry in the primary's `managedFields` claims that finalizer
 * before it is there. The API server ends the claim exactly when an update removes the finalizer.
 */
import { below, fieldPath, union, type ManagedFields } from '../kube/field-set.ts';
import type { Recorded, Writer } from '../kube/types.ts';
import { finalizerManagerOf } from './managers.ts';
import { isTakenOver, type Claimant } from './rule.ts';

const ORPHAN = 'orphan';
const FINALIZERS = fieldPath('metadata', 'finalizers');

export const awaitsOrphaning = ({ name }: Claimant, { writers = [] }: Recorded): boolean =>
  writers.some(({ manager, finalizers }) => manager === finalizerManagerOf(name) && finalizers?.includes(ORPHAN));

/** The primary's `managedFields` with that claim. The entry has `finalizers` too, so that it outlasts the claim. */
export function awaitingOrphaning(
  { name }: Claimant,
  entries: ManagedFields[],
  apiVersion: string,
  finalizers: string[],
): ManagedFields[] {
  const manager = finalizerManagerOf(name);
  const earlier = entries
    .filter((entry) => entry.manager === manager)
    .map(({ fieldsV1 }) => below(fieldsV1, FINALIZERS) ?? {});
  const claimed = Object.fromEntries([...finalizers, ORPHAN].map((each) => [`v:${JSON.stringify(each)}`, {}]));
  const fieldsV1 = { 'f:metadata': { 'f:finalizers': union([...earlier, claimed]) } };
  const entry: ManagedFields = { manager, operation: 'Update', apiVersion, fieldsType: 'FieldsV1', fieldsV1 };
  return [...entries.filter((each) => each.manager !== manager), entry];
}

/** `holdsChildren` tells the finalizer that is always added together with the claim. */
export function wasOrphaned(fn: Claimant, primary: Recorded, holdsChildren: (finalizer: string) => boolean): boolean {
  if (primary.object.metadata.finalizers?.includes(ORPHAN)) return true;
  const ours = ({ manager }: Writer): boolean => manager === finalizerManagerOf(fn.name) || isTakenOver(fn, manager);
  const claimed = (primary.writers ?? []).filter(ours).flatMap(({ finalizers = [] }) => finalizers);
  return claimed.some(holdsChildren) && !claimed.includes(ORPHAN);
}
