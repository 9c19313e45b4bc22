import { canonical } from '../../../lib/base/json.ts';
import type { ObjectToApply } from '../../../lib/deployment/format.ts';
import { worksWithoutClusterRoles } from '../../../lib/deployment/grants.ts';
import { FUNCTION_LABEL } from '../../../lib/deployment/names.ts';
import { find, ignoring } from '../../../lib/deployment/requests.ts';
import { CONFIGURATION_KINDS } from '../../../lib/deployment/webhooks.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import { resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeClient } from '../../../lib/kube/types.ts';
import type { PolicyRule } from '../../../lib/manifest/manifest.ts';
import { mergeRules } from '../../../lib/manifest/rbac.ts';
import { nameOf } from '../../../lib/store/names.ts';
import { apply, say } from './apply.ts';
import type { Release } from './generate.ts';
import { remove } from './prune.ts';

/** A grant that was applied, and what the cluster had in its place. */
export interface Granted {
  grant: ObjectToApply;
  had?: { rules?: PolicyRule[] | null; metadata: { annotations?: Record<string, string> } };
}

/** The roles, and the webhook configurations, whose annotations say what they may match. */
const differsByRevision = ({ kind, rules }: ObjectToApply): boolean =>
  rules !== undefined || Object.values<string>(CONFIGURATION_KINDS).includes(kind);

const pathOf = async (client: KubeClient, grant: ObjectToApply): Promise<string> =>
  resourcePath(await client.resolve(grant), grant.metadata);

/**
 * A role with the rules that it has now as well. They come from the role, never from `status.serving`: the platform
 * writes that, and must not choose what the caller grants.
 */
function widened({ grant, had }: Granted): ObjectToApply {
  if (!grant.rules || !had) return grant;
  const rules = [...(had.rules ?? []), ...(grant.rules as PolicyRule[])];
  return { ...grant, rules: mergeRules({ cluster: rules, namespaced: {} }).cluster };
}

const optionalGrants = ({ grants, object }: Release): ObjectToApply[] =>
  worksWithoutClusterRoles(object.spec) ? grants.filter(({ metadata }) => !metadata.namespace) : [];

/** Throws what applying the release would, and changes nothing. */
export async function dryRunRelease(client: KubeClient, release: Release): Promise<void> {
  const optional = optionalGrants(release);
  for (const object of [...release.grants, ...release.parts, release.object]) {
    if (optional.includes(object)) continue;
    // The server judges a binding by its role, and answers 404 while that is not stored.
    await apply(client, object, { dryRun: true }).catch(object.roleRef ? ignoring(404) : undefined);
  }
}

/**
 * Applies a function's grants, and gives those that were applied. Somebody whose rights end at a few namespaces can
 * still deploy a function that is confined to them.
 */
export async function grantAll(client: KubeClient, release: Release, widen: boolean): Promise<Granted[]> {
  const { grants, object } = release;
  const optional = optionalGrants(release);
  const given: Granted[] = [];
  const give = async (some: ObjectToApply[]): Promise<void> => {
    for (const grant of some) {
      const had =
        widen && differsByRevision(grant) ? await find<Granted['had']>(client, await pathOf(client, grant)) : undefined;
      const { metadata } = await apply(client, widened({ grant, had }));
      if (metadata.deletionTimestamp) {
        const what = `${grant.kind} ${nameOf(metadata)}`;
        say(
          `${object.metadata.name}: warning: ${what} is being deleted. If it is to stay, deploy again once it has gone.`,
        );
      }
      given.push({ grant, had });
    }
  };
  await give(grants.filter((grant) => !optional.includes(grant)));
  try {
    await give(optional);
  } catch (error) {
    if (!isApiError(error, 403)) throw error;
    say(
      `${object.metadata.name}: warning: you may not grant its ClusterRoles. Without them, a change to one of its CRDs may go unseen until the next revision or resync, and the deletion of one of its namespaces may take longer or need your help. Have an administrator apply the output of \`evenkeel generate --only rbac\`, with the same flags.`,
    );
  }
  return given;
}

/** Whether the cluster has this grant, with at least its rules. */
export async function isGranted(client: KubeClient, grant: ObjectToApply): Promise<boolean> {
  const had = await find<Granted['had']>(client, await pathOf(client, grant));
  if (!had || !grant.rules) return had !== undefined;
  const asItIs = widened({ grant: { ...grant, rules: [] }, had });
  return canonical(asItIs) === canonical(widened({ grant, had }));
}

/** Puts each role and webhook configuration back as it was. One that was new goes, and a role's binding with it. */
export async function takeBack(client: KubeClient, granted: Granted[]): Promise<void> {
  for (const { grant, had } of granted.filter(({ grant }) => differsByRevision(grant))) {
    // A converter's roles belong to no function. They stay, as its CRD does.
    if (!grant.metadata.labels?.[FUNCTION_LABEL]) continue;
    if (had && grant.rules) await apply(client, { ...grant, rules: had.rules ?? [] });
    else if (had)
      await apply(client, { ...grant, metadata: { ...grant.metadata, annotations: had.metadata.annotations } });
    else {
      for (const kind of grant.rules ? [`${grant.kind}Binding`, grant.kind] : [grant.kind]) {
        await remove(client, await pathOf(client, { ...grant, kind }));
      }
    }
  }
}
