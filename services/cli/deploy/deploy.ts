import { randomUUID } from 'node:crypto';
import { messageOf, UserError } from '../../../lib/base/errors.ts';
import { isFailure, readyOf, type ObjectToApply, type FunctionSpec } from '../../../lib/deployment/format.ts';
import { worksWithoutClusterRoles } from '../../../lib/deployment/grants.ts';
import { holdersOf } from '../../../lib/deployment/holders.ts';
import * as names from '../../../lib/deployment/names.ts';
import { AS_METADATA, expectInstalled, find, ignoring, setFinalizers } from '../../../lib/deployment/requests.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import { resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeClient } from '../../../lib/kube/types.ts';
import type { Manifest, PolicyRule } from '../../../lib/manifest/manifest.ts';
import { kindOf } from '../../../lib/manifest/bindings.ts';
import { mergeRules } from '../../../lib/manifest/rbac.ts';
import { crdsOf } from '../crds.ts';
import type { ClusterFlags } from '../flags.ts';
import { apply, onCluster, printable, say } from './apply.ts';
import { awaitFunction, findFunction } from './await.ts';
import { checkCrdFlags, deployCrds, type CrdFlags } from './crds.ts';
import { loadForDeploy, releaseOf, type FunctionFlags, type Release } from './generate.ts';
import { prune } from './prune.ts';

export interface DeployFlags extends FunctionFlags, CrdFlags, ClusterFlags {
  timeout: number;
}

export async function deploy(paths: string[], flags: DeployFlags): Promise<void> {
  checkCrdFlags(flags);
  const functions = await loadForDeploy(paths, flags);
  const releases = functions.map((fn) => releaseOf(fn, flags));
  const crds = crdsOf(functions);
  await onCluster(flags, 'Deploying to', async (client) => {
    await expectInstalled(client);
    for (const { secretRef } of flags.envFrom ?? []) await expectSecret(client, secretRef.name);
    if (!flags.skipCrds) await deployCrds(client, crds, { force: flags.forceCrds });
    // One function's failure does not keep the others from their turn.
    const outcomes = await Promise.allSettled(releases.map((release) => roll(client, release, flags.timeout)));
    const errors = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason as Error] : []));
    const unexpected = errors.find((error) => !(error instanceof UserError));
    if (unexpected) throw unexpected;
    if (errors.length > 0) throw new UserError(errors.map(messageOf).join('\n'));
  });
}

async function expectSecret(client: KubeClient, name: string): Promise<void> {
  try {
    if (await find(client, `${names.CORE_PATH}/secrets/${name}`, AS_METADATA)) return;
  } catch (error) {
    // The platform will say, if it is missing.
    if (isApiError(error, 403)) return;
    throw error;
  }
  throw new UserError(`--env-from names the Secret ${name}, which is not in ${names.NAMESPACE}. Create it there.`);
}

async function applyAll(client: KubeClient, objects: ObjectToApply[]): Promise<void> {
  for (const object of objects) await apply(client, object);
}

/**
 * A role with the rules that it has now as well. They come from the role, never from `status.serving`: the platform
 * writes that, and must not choose what the caller grants.
 */
async function widened(client: KubeClient, grant: ObjectToApply): Promise<ObjectToApply> {
  if (!grant.rules) return grant;
  const path = resourcePath(await client.resolve(grant), grant.metadata);
  const existing = await find<{ rules?: PolicyRule[] | null }>(client, path);
  const rules = [...(existing?.rules ?? []), ...(grant.rules as PolicyRule[])];
  return { ...grant, rules: mergeRules({ cluster: rules, namespaced: {} }).cluster };
}

/**
 * Applies a function's grants, and gives those that were applied. Somebody whose rights end at a few namespaces can
 * still deploy a function that is confined to them.
 */
async function grantAll(client: KubeClient, { grants, object }: Release, widen: boolean): Promise<ObjectToApply[]> {
  const optional = worksWithoutClusterRoles(object.spec) ? grants.filter(({ metadata }) => !metadata.namespace) : [];
  const needed = grants.filter((grant) => !optional.includes(grant));
  const give = async (some: ObjectToApply[]): Promise<void> => {
    for (const grant of some) await apply(client, widen ? await widened(client, grant) : grant);
  };
  await give(needed);
  try {
    await give(optional);
    return grants;
  } catch (error) {
    if (!isApiError(error, 403)) throw error;
    say(
      `${object.metadata.name}: warning: you may not grant the right to get its kinds' CRDs, without which a change to one may go unseen until the next revision or resync. Have an administrator apply the output of \`evenkeel generate --only rbac\`, with the same flags.`,
    );
    return needed;
  }
}

async function roll(client: KubeClient, release: Release, timeoutMs: number): Promise<void> {
  const { grants, parts, object } = release;
  const { name } = object.metadata;
  const before = await makeWay(client, name, timeoutMs);
  // The revision that serves keeps its rights until the new one has taken over.
  const granted = await grantAll(client, release, before !== undefined);
  await applyAll(client, parts);
  const request = randomUUID();
  const annotations = { [names.REQUEST_ANNOTATION]: request };
  const { metadata } = await apply(client, { ...object, metadata: { ...object.metadata, annotations } });

  let revision: string | undefined;
  await awaitFunction(client, name, { timeoutMs, goal: 'serving' }, async ({ fn, ready }) => {
    if (fn?.metadata.uid !== metadata.uid || fn.metadata.generation !== metadata.generation) {
      throw new UserError(`Function "${name}" was changed or removed by somebody else meanwhile. Deploy it again.`);
    }
    if (ready && isFailure(ready.reason)) {
      throw new UserError(printable(`Function "${name}" was refused (${ready.reason}): ${ready.message}`));
    }
    // On a quick rollback, the parts may have been collected just after they were applied.
    if (ready?.reason === 'BundleMissing') await applyAll(client, parts);
    revision = fn.status?.revision;
    return ready?.reason === 'Serving';
  });
  if (before) await applyAll(client, granted);
  await prune(client, name, grants);
  say(`${name}: revision ${revision} is serving`);
  if (before) await warnOfStranded(client, before.manifest, object.spec.manifest).catch(ignoring(403));
}

/** A deletion cannot be taken back, so a function that stayed to finalize is let go first. Gives the spec that served. */
async function makeWay(client: KubeClient, name: string, timeoutMs: number): Promise<FunctionSpec | undefined> {
  const existing = await findFunction(client, name);
  if (!existing?.metadata.deletionTimestamp) return existing?.status?.serving;
  await awaitFunction(client, name, { timeoutMs, goal: 'removed' }, async ({ fn }) => {
    if (fn?.metadata.uid !== existing.metadata.uid) return true;
    // In that state the platform is taking its grants away, and would take the new ones.
    if (readyOf(fn)?.reason === 'Removed') return false;
    // A conflict may be the platform entering that state, so it calls for another look.
    const others = fn.metadata.finalizers?.filter((each) => each !== names.RETIRE_FINALIZER) ?? [];
    await setFinalizers(client, names.functionPath(name), fn.metadata, others).catch(ignoring(404, 409));
    return false;
  });
  say(`${name}: was being removed, and is put back in service`);
  return undefined;
}

/** A revision that no longer answers for a finalizer leaves its holders unable to be deleted. */
async function warnOfStranded(client: KubeClient, before: Manifest, after: Manifest): Promise<void> {
  const { namespaces } = after.for;
  const same = before.finalizer === after.finalizer && kindOf(before.for) === kindOf(after.for);
  if (same && (!namespaces || before.for.namespaces?.every((each) => namespaces.includes(each)))) return;
  for await (const { key, metadata } of holdersOf(client, before)) {
    if (same && (!metadata.namespace || namespaces?.includes(metadata.namespace))) continue;
    return say(
      `${after.name}: warning: objects such as ${before.for.kind} ${key} hold the finalizer ${before.finalizer}, which this revision will not remove. Deploy the earlier one and \`evenkeel undeploy --orphan\`, or remove it by hand.`,
    );
  }
}
