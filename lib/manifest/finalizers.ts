// The finalizers that the platform puts on a function's primaries, and those that it takes off.
import { isCollectorFinalizer } from '../kube/finalizers.ts';
import type { Recorded, Writer } from '../kube/types.ts';
import { functionOf } from '../ownership/managers.ts';
import type { Manifest } from './manifest.ts';

type Finalizing = Pick<Manifest, 'name' | 'for' | 'finalizer' | 'takeOver'> &
  Partial<Pick<Manifest, 'owns' | 'reconciles'>>;

const CHILDREN_PREFIX = 'children.evenkeel.dev/';

/** Held until `finalize` has succeeded, unless the function names another. */
export const usualFinalizer = (functionName: string): string => `evenkeel.dev/${functionName}`;

/**
 * Held until the marked children are gone. It is apart from the other so that a `finalize` which has succeeded is not
 * called again without the children that it may need.
 */
const childrenFinalizer = (functionName: string): string => CHILDREN_PREFIX + functionName;
export const isChildrenFinalizer = (finalizer: string): boolean => finalizer.startsWith(CHILDREN_PREFIX);

/** Whether it may have children that the garbage collector will not delete. A cluster-scoped primary can own anything. */
export const deletesChildren = ({ for: primary, owns = [], reconciles }: Finalizing): boolean =>
  reconciles !== false && primary.scope !== 'Cluster' && owns.some(({ anywhere }) => anywhere);

/** Those that a primary gets before its first `reconcile`. */
export function addedFinalizers(manifest: Finalizing): string[] {
  const { name, finalizer } = manifest;
  return [...(finalizer ? [finalizer] : []), ...(deletesChildren(manifest) ? [childrenFinalizer(name)] : [])];
}

/**
 * Those that come off a terminating primary: the ones that the function adds, that its earlier code may have added, and
 * that it takes over. The primary's `writers` show what earlier code added under a name of its own choice.
 */
export function removedFinalizers({ name, finalizer, takeOver }: Finalizing, writers: Writer[] = []): string[] {
  const names = [name, ...(takeOver?.fieldManagers ?? []).flatMap((manager) => functionOf(manager) ?? [])];
  const recorded = writers.flatMap((each) => (names.includes(functionOf(each.manager) ?? '') && each.finalizers) || []);
  const usual = names.flatMap((each) => [usualFinalizer(each), childrenFinalizer(each)]);
  return [
    ...new Set([
      ...(finalizer ? [finalizer] : []),
      ...usual,
      ...recorded.filter((each) => !isCollectorFinalizer(each)),
      ...(takeOver?.finalizers ?? []),
    ]),
  ];
}

/** Those of them that this primary holds. */
export function heldFinalizers(manifest: Finalizing, { object, writers }: Recorded): string[] {
  const removed = removedFinalizers(manifest, writers);
  return object.metadata.finalizers?.filter((each) => removed.includes(each)) ?? [];
}
