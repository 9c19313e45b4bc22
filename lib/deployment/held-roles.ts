// Kubernetes deletes a namespace's roles together with the objects that wait for a function, which then lacks the rights
// to finalize them. A role that is being deleted still grants its rights, so a finalizer holds the roles meanwhile.
import type { KubeClient } from '../kube/types.ts';
import type { Manifest } from '../manifest/manifest.ts';
import { RBAC_GROUP } from '../manifest/rbac.ts';
import { functionRoleOf, platformRoleOf, RIGHTS_FINALIZER } from './names.ts';
import { ignoring } from './requests.ts';

export const RBAC_PATH = `/apis/${RBAC_GROUP}/v1`;
export const ROLE_PLURALS = ['roles', 'rolebindings'];

/** The namespaces in which the function has roles, and may have primaries. */
export function primaryNamespaces({ for: primary, owns, reads, reconciles }: Manifest): string[] {
  if (reconciles === false || primary.scope === 'Cluster') return [];
  return [...new Set(primary.namespaces ?? [...owns, ...reads].flatMap(({ namespaces = [] }) => namespaces))];
}

/** The paths of a Role and its RoleBinding. */
export const pairOf = (role: string, namespace: string): string[] =>
  ROLE_PLURALS.map((plural) => `${RBAC_PATH}/namespaces/${namespace}/${plural}/${role}`);

/** A strategic patch names only this finalizer, so it needs no version and meets no conflict. */
async function patch(client: KubeClient, path: string, metadata: object): Promise<void> {
  const headers = { 'content-type': 'application/strategic-merge-patch+json' };
  await client.request({ method: 'PATCH', path, headers, body: { metadata } }).catch(ignoring(404));
}

export const hold = (client: KubeClient, path: string): Promise<void> =>
  patch(client, path, { finalizers: [RIGHTS_FINALIZER] });

export const release = (client: KubeClient, path: string): Promise<void> =>
  patch(client, path, { '$deleteFromPrimitiveList/finalizers': [RIGHTS_FINALIZER] });

/**
 * Releases all of a function's roles in a namespace, and gives the paths that the caller may not patch. The platform's
 * pair goes last and together: with no ClusterRole, each of the two is part of its right to release the other.
 */
export async function releaseRoles(client: KubeClient, name: string, namespace: string): Promise<string[]> {
  const refused: string[] = [];
  for (const role of [functionRoleOf(name), platformRoleOf(name)]) {
    await Promise.all(
      pairOf(role, namespace).map((path) =>
        release(client, path).catch((error: unknown) => {
          ignoring(403)(error);
          refused.push(path);
        }),
      ),
    );
  }
  return refused;
}
