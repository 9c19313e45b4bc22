// The finalizers that an earlier revision answered for, and whether the revision in service still takes them off.
import type { KubeClient } from '../kube/types.ts';
import { kindOf } from '../manifest/bindings.ts';
import { addedFinalizers } from '../manifest/finalizers.ts';
import type { Manifest } from '../manifest/manifest.ts';
import { patchesPrimary } from '../manifest/rbac.ts';
import { reachesAll, type Search } from './declared-objects.ts';
import { awaitedFinalizers, inheritedFinalizers } from './format.ts';
import { holdersOf, removerOf, type Holder } from './holders.ts';

export interface LeftHolder extends Holder {
  /** Those of its finalizers that the revision in service will not remove. With any, it cannot be deleted. */
  stranded: string[];
  /** That revision would remove them, but its roles give it no right to patch the kind. */
  lacksRight: boolean;
}

/** Whether `after` goes on adding or taking over each finalizer of `before`, in all of its namespaces. */
export function answersFor(after: Manifest, before: Manifest): boolean {
  if (awaitedFinalizers(before).length === 0) return true;
  return (
    kindOf(before.for) === kindOf(after.for) &&
    reachesAll(after.for, before.for) &&
    addedFinalizers(before).every((each) => addedFinalizers(after).includes(each)) &&
    inheritedFinalizers(before).every((each) => awaitedFinalizers(after).includes(each))
  );
}

/** The objects that hold a finalizer of `before` which `after` does not add. */
async function* leftHolders(
  client: KubeClient,
  before: Manifest,
  after: Manifest,
  only?: Search['only'],
): AsyncGenerator<LeftHolder> {
  if (answersFor(after, before)) return;
  const removes = removerOf(client, after, only);
  for await (const holder of holdersOf(client, before, only)) {
    const removed = await removes(holder.object);
    const left = holder.finalizers.filter((each) => !removed.includes(each));
    if (left.length === 0 && holder.finalizers.every((each) => addedFinalizers(after).includes(each))) continue;
    const lacksRight = left.length === 0 && !patchesPrimary(after);
    yield { ...holder, stranded: lacksRight ? holder.finalizers : left, lacksRight };
  }
}

/** An object that cannot be deleted under `after`. With none, `held` says whether `after` has any left to see to. */
export async function findStranded(
  ...search: Parameters<typeof leftHolders>
): Promise<{ holder?: LeftHolder; held: boolean }> {
  let held = false;
  for await (const holder of leftHolders(...search)) {
    held = true;
    if (holder.stranded.length > 0) return { holder, held };
  }
  return { held };
}

export function describeStranded({ object, key, stranded, lacksRight }: LeftHolder): string {
  const takeOver = `takeOver: { finalizers: [${stranded.map((each) => `'${each}'`).join(', ')}] }`;
  const fix = lacksRight
    ? `Add \`${takeOver}\` to the function, which gives it the right to.`
    : `Keep them in the function's scope and add \`${takeOver}\`, or remove it by hand.`;
  return `such as ${object.kind} ${key} hold the finalizer ${stranded.join(' and ')}, which the revision in service will not remove, so they cannot be deleted. ${fix}`;
}
