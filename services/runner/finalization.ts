import {
  addedFinalizers,
  deletesChildren,
  heldFinalizers,
  isChildrenFinalizer,
} from '../../lib/manifest/finalizers.ts';
import { wasOrphaned } from '../../lib/ownership/orphaning.ts';
import { removeFinalizers } from './ctx/primary.ts';
import { disposeOfMarked } from './marked-children.ts';
import type { Ending } from './outcome.ts';
import type { Call } from './run.ts';

/**
 * The end of a primary. Each step takes its finalizer off, so a run that starts over repeats only the step that it was in.
 *
 *     `finalize` succeeds ─▶ its finalizer comes off, with those of earlier code
 *                         ─▶ the marked children are deleted ─they are gone─▶ the children's finalizer comes off
 */

/** A child that a selector hides wakes no key when it goes. */
const WAITING_RECHECK_MS = 10_000;

/** `callFinalize` is called only if the function has a `finalize` that has yet to succeed. */
export async function finalize(call: Call, callFinalize: () => Promise<Ending>): Promise<Ending> {
  const { run } = call;
  const { manifest } = run.scope;
  const held = heldFinalizers(manifest, run.primary);
  const [forChildren, forFinalize] = [
    held.filter(isChildrenFinalizer),
    held.filter((each) => !isChildrenFinalizer(each)),
  ];
  const marks = forChildren.length > 0 || deletesChildren(manifest);
  const orphaned = marks && wasOrphaned(manifest, run.primary);

  if (manifest.finalizer && forFinalize.length > 0) {
    const ending = await callFinalize();
    if (ending.outcome !== 'success') return ending;
  }
  if (forChildren.length > 0) await removeFinalizers(call, forFinalize);
  const lingering = marks ? await disposeOfMarked(call, orphaned) : [];
  if (lingering.length > 0) {
    for (const child of lingering) run.waitingFor.add(child);
    run.recheckIn(WAITING_RECHECK_MS);
    return { outcome: 'success' };
  }
  const { metadata } = await removeFinalizers(call, held);
  // A function that adds no finalizer is shown terminating objects in `reconcile`.
  if (addedFinalizers(manifest).length === 0 && metadata.finalizers?.length) run.recheckIn(0);
  return { outcome: 'success' };
}
