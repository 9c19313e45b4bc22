import { UserError } from '../../../lib/base/errors.ts';
import { isFailure, specsOf, type ReconcileFunction } from '../../../lib/deployment/format.ts';
import { holdersOf } from '../../../lib/deployment/holders.ts';
import { functionPath, RETIRE_FINALIZER } from '../../../lib/deployment/names.ts';
import { whyConverterStays } from '../../../lib/deployment/needed-converters.ts';
import { dropFinalizer, ignoring } from '../../../lib/deployment/requests.ts';
import { removeUnused, unregister } from '../../../lib/deployment/webhooks.ts';
import type { KubeClient } from '../../../lib/kube/types.ts';
import type { Manifest } from '../../../lib/manifest/manifest.ts';
import { parseManifest } from '../../../lib/manifest/validate.ts';
import type { ClusterFlags } from '../flags.ts';
import { onCluster, printable, say } from './apply.ts';
import { awaitFunction, expectFunction, findFunction } from './await.ts';
import { prune } from './prune.ts';

export interface UndeployFlags extends ClusterFlags {
  orphan?: boolean;
  timeout: number;
}

/** How long `--orphan` leaves the removal to the platform, which may not be running, before it finishes by itself. */
const ORPHAN_PATIENCE_MS = 10_000;

const objects = (count: number): string => (count === 1 ? '1 object' : `${count} objects`);

export function undeploy(name: string, flags: UndeployFlags): Promise<void> {
  return onCluster(flags, 'Undeploying from', async (client) => {
    const found = await expectFunction(client, name);
    const { uid } = found.metadata;
    const manifest = await lastManifest(found);
    const path = functionPath(name);
    const converting = await whyConverterStays(client, found);
    if (converting) throw new UserError(printable(`Function "${name}" must stay. ${converting}`));
    // First, and from here: with the platform down, a webhook that stayed would refuse every request.
    await unregister(client, name);
    await client.request({ method: 'DELETE', path, body: { preconditions: { uid } } }).catch(ignoring(404));

    const stripped = new Set<string>();
    let giveUpAt: number | undefined;
    let held: string[] = [];
    // `--orphan` ends the wait itself, however slow a look is.
    const timeoutMs = flags.orphan ? Infinity : flags.timeout;
    await awaitFunction(client, name, { timeoutMs, goal: 'removed' }, async ({ fn, ready }) => {
      // Again at each look, since a run that was under way may have put the finalizer back.
      if (flags.orphan && manifest) await strip(client, manifest, stripped);
      if (fn?.metadata.uid !== uid) return true;
      if (flags.orphan) {
        giveUpAt ??= Date.now() + Math.min(ORPHAN_PATIENCE_MS, flags.timeout / 2);
        if (Date.now() < giveUpAt) return false;
        await dropFinalizer(client, path, fn.metadata, RETIRE_FINALIZER);
        return true;
      }
      if (!ready || !manifest) return false;
      const stuck = ready.reason === 'Forbidden' || isFailure(ready.reason);
      if (stuck || ready.reason === 'Finalizing') held = await holderKeys(client, manifest);
      if (!stuck) return held.length > 0;
      // The platform cannot see that none is left once its roles are gone, as they are with a deleted namespace.
      if (held.length === 0) return dropFinalizer(client, path, fn.metadata, RETIRE_FINALIZER);
      throw new UserError(
        printable(
          `Function "${name}" stays for ${objects(held.length)} holding ${manifest.finalizer}, such as ${held[0]}, but cannot finalize (${ready.reason}): ${ready.message} \`evenkeel undeploy ${name} --orphan\` strips the finalizer instead.`,
        ),
      );
    });

    if (held.length > 0) {
      return say(
        `${name}: stays to finalize ${objects(held.length)} holding ${manifest?.finalizer}, such as ${held[0]}. It reconciles nothing more, and goes when the last is deleted. --orphan strips the finalizer instead.`,
      );
    }
    if (!(await findFunction(client, name))) await prune(client, name);
    await removeUnused(
      client,
      specsOf(found).map((spec) => spec.manifest),
    );
    if (stripped.size > 0) say(`${name}: stripped ${manifest?.finalizer} from ${objects(stripped.size)}`);
    say(`${name}: removed. Its CRDs and the objects that it made are left as they are.`);
  });
}

/** One that never served may have taken the place of one that did, so its finalizer can be held too. */
async function lastManifest({ spec, status }: ReconcileFunction): Promise<Manifest | undefined> {
  return status?.serving?.manifest ?? parseManifest(spec.manifest).catch(() => undefined);
}

async function holderKeys(client: KubeClient, manifest: Manifest): Promise<string[]> {
  const keys: string[] = [];
  for await (const { key } of holdersOf(client, manifest)) keys.push(key);
  return keys;
}

async function strip(client: KubeClient, manifest: Manifest, stripped: Set<string>): Promise<void> {
  for await (const { key, path, metadata } of holdersOf(client, manifest)) {
    if (await dropFinalizer(client, path, metadata, manifest.finalizer!)) stripped.add(key);
  }
}
