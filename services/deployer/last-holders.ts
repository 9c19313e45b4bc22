// What keeps a function that is being removed.
import { messageOf } from '../../lib/base/errors.ts';
import { awaitedFinalizers, NotReady, type ReconcileFunction } from '../../lib/deployment/format.ts';
import { firstOf, holdersOf, spentFinalizers, strip, visible, type Holder } from '../../lib/deployment/holders.ts';
import { earlierFinalizing } from '../../lib/deployment/left-behind.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import type { KubeClient } from '../../lib/kube/types.ts';
import type { Manifest } from '../../lib/manifest/manifest.ts';
import { clientOf } from './token.ts';

/** A function with no `finalize` need not stay for the finalizers of its earlier code. It takes them off at once. */
async function stripSpent(client: KubeClient, fn: ReconcileFunction, manifest: Manifest): Promise<void> {
  const asFunction = clientOf(client, manifest.name);
  try {
    for (const each of [manifest, ...earlierFinalizing(fn, manifest)]) {
      await strip(asFunction, visible(holdersOf(client, each)), (holder) => spentFinalizers(manifest, holder));
    }
  } catch (error) {
    if (!isApiError(error, 403)) throw error;
    const message = `Objects hold a finalizer of its earlier code, which it may not remove: ${messageOf(error)}. \`evenkeel undeploy ${manifest.name}\` removes it with your credentials.`;
    throw new NotReady('Forbidden', message);
  }
}

/** An object that the function must stay to finalize. `known` is looked at first, which spares a list of the kind. */
export async function nextHolder(
  client: KubeClient,
  fn: ReconcileFunction,
  manifest: Manifest,
  known: Holder | undefined,
): Promise<Holder | undefined> {
  const again = known && (await firstOf(visible(holdersOf(client, manifest, known.object.metadata))));
  if (again && spentFinalizers(manifest, again).length === 0) return again;
  if (!manifest.finalizer) await stripSpent(client, fn, manifest);
  if (awaitedFinalizers(manifest).length === 0) return undefined;
  const holders = holdersOf(client, manifest);
  // If it never served, it may never have had its roles.
  return firstOf(fn.status?.serving ? holders : visible(holders));
}
