import type { FunctionSpec } from '../../lib/deployment/format.ts';
import { scopesOf } from '../../lib/deployment/grants.ts';
import { RBAC_PATH, releaseRoles } from '../../lib/deployment/held-roles.ts';
import { accountOf, CORE_PATH, functionRoleOf, platformRoleOf } from '../../lib/deployment/names.ts';
import { ignoring } from '../../lib/deployment/requests.ts';
import type { KubeClient, KubeObject } from '../../lib/kube/types.ts';
import { manifestOf } from './fetch-function.ts';

/** The right to remove a grant comes with the grant, so a refusal means that it is gone already. */
const gone = ignoring(403, 404);

/** Where these specs have roles. One with a manifest that cannot be read has none that are known. */
export async function scopesOfAll(name: string, specs: FunctionSpec[]): Promise<Set<string | undefined>> {
  const scopes = specs.map((spec) =>
    manifestOf(name, spec)
      .then((manifest) => scopesOf({ ...spec, manifest }))
      .catch(() => []),
  );
  return new Set((await Promise.all(scopes)).flat());
}

export async function removeAccount(client: KubeClient, name: string): Promise<void> {
  await client.request({ method: 'DELETE', path: `${CORE_PATH}/serviceaccounts/${accountOf(name)}` }).catch(gone);
}

/** It may be repeated. The cluster's roles go last, since they hold the right to release the others. */
export async function revokeAll(client: KubeClient, name: string, scopes: Set<string | undefined>): Promise<void> {
  for (const namespace of scopes) if (namespace) await revoke(client, name, namespace);
  if (scopes.has(undefined)) await revoke(client, name, undefined);
}

/** Takes away a function's roles in one namespace, or with none, in the cluster. */
async function revoke(client: KubeClient, name: string, namespace: string | undefined): Promise<void> {
  if (namespace) await releaseRoles(client, name, namespace);
  const base = `${RBAC_PATH}/${namespace ? `namespaces/${namespace}/role` : 'clusterrole'}`;
  const [own, platform] = [functionRoleOf(name), platformRoleOf(name)];
  await client.request({ method: 'DELETE', path: `${base}bindings/${own}` }).catch(gone);
  await client.request({ method: 'DELETE', path: `${base}s/${own}` }).catch(gone);

  // Deleting either of the last two ends the right to delete the other. So the garbage collector gets the binding.
  const role = await client.request<KubeObject>({ method: 'GET', path: `${base}s/${platform}` }).catch(gone);
  if (!role) return;
  const owner = { apiVersion: role.apiVersion, kind: role.kind, name: platform, uid: role.metadata.uid };
  await client
    .request({
      method: 'PATCH',
      path: `${base}bindings/${platform}`,
      headers: { 'content-type': 'application/merge-patch+json' },
      body: { metadata: { ownerReferences: [owner] } },
    })
    .catch(gone);
  await client.request({ method: 'DELETE', path: `${base}s/${platform}` }).catch(gone);
}
