import type { ObjectToApply, ReconcileFunction } from '../../../lib/deployment/format.ts';
import { primaryNamespaces, release, releaseRoles } from '../../../lib/deployment/held-roles.ts';
import * as names from '../../../lib/deployment/names.ts';
import { ignoring, listMetadata } from '../../../lib/deployment/requests.ts';
import { ADMISSION_API, CONFIGURATION_KINDS, configurationName } from '../../../lib/deployment/webhooks.ts';
import { resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeClient, KubeObject } from '../../../lib/kube/types.ts';
import { RBAC_GROUP } from '../../../lib/manifest/rbac.ts';

const RBAC = ['RoleBinding', 'ClusterRoleBinding', 'Role', 'ClusterRole'].map((kind) => {
  return { apiVersion: `${RBAC_GROUP}/v1`, kind };
});
const WEBHOOKS = Object.values(CONFIGURATION_KINDS).map((kind) => ({ apiVersion: ADMISSION_API, kind }));
const HOME = ['ServiceAccount', 'ConfigMap'].map((kind) => ({ apiVersion: 'v1', kind }));

/**
 * The paths of what was made for a function, but for the grants to keep. With none to keep, its bundles are among
 * them. A kind that the caller may not list is passed over.
 */
export async function* leftOver(client: KubeClient, name: string, keep: ObjectToApply[]): AsyncGenerator<string> {
  const labelSelector = `${names.FUNCTION_LABEL}=${name}`;
  const ours = [names.functionRoleOf(name), names.platformRoleOf(name), names.accountOf(name), configurationName(name)];
  for (const resource of [...WEBHOOKS, ...RBAC, ...(keep.length > 0 ? [] : HOME)]) {
    try {
      const info = await client.resolve(resource);
      const path = resourcePath(info, { namespace: HOME.includes(resource) ? names.NAMESPACE : undefined });
      for await (const found of listMetadata(client, path, { labelSelector })) {
        const same = ({ kind, metadata }: ObjectToApply): boolean =>
          kind === resource.kind && metadata.name === found.name && metadata.namespace === found.namespace;
        if (keep.some(same) || !(ours.includes(found.name) || found.labels?.[names.BUNDLE_LABEL])) continue;
        yield resourcePath(info, found);
      }
    } catch (error) {
      ignoring(403)(error);
    }
  }
}

/** Deletes a grant, even one that the platform holds. Once it is deleted, the platform cannot hold it again. */
export async function remove(client: KubeClient, path: string): Promise<void> {
  const left = await client.request<Partial<KubeObject>>({ method: 'DELETE', path }).catch(ignoring(404));
  if (left?.metadata?.finalizers?.includes(names.RIGHTS_FINALIZER)) await release(client, path);
}

/** For a function that has gone without the platform's last step. It goes by name, so it needs no right to list. */
export async function releaseAllRoles(client: KubeClient, { metadata, status }: ReconcileFunction): Promise<void> {
  const specs = [status?.serving, status?.carefulStart?.earlier.spec];
  for (const namespace of new Set(specs.flatMap((spec) => (spec ? primaryNamespaces(spec.manifest) : [])))) {
    await releaseRoles(client, metadata.name, namespace);
  }
}

/** Deletes what is left over. The platform does this too, so what the caller may not touch is passed over. */
export async function prune(client: KubeClient, name: string, keep: ObjectToApply[] = []): Promise<void> {
  for await (const path of leftOver(client, name, keep)) {
    await remove(client, path).catch(ignoring(403));
  }
}
