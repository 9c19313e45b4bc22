import type { FunctionSpec } from '../../lib/deployment/format.ts';
import { CRD_GROUP } from '../../lib/kube/crd.ts';
import type { KubeClient } from '../../lib/kube/types.ts';
import { functionRules, watchRules, type Rules } from '../../lib/manifest/rbac.ts';
import { clientOf } from './token.ts';

const REVIEWS = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';

interface Right {
  /** Such as `create configmaps in prod`. */
  description: string;
  review: object;
}

function* rightsIn({ cluster, namespaced }: Rules): Generator<Right> {
  for (const [namespace, rules] of [[undefined, cluster] as const, ...Object.entries(namespaced)]) {
    // Merged rules name one resource or URL each.
    for (const {
      apiGroups: [group] = [],
      resources: [full = ''] = [],
      nonResourceURLs: [path] = [],
      ...rule
    } of rules) {
      const [resource, subresource] = full.split('/');
      for (const verb of rule.verbs) {
        for (const name of rule.resourceNames ?? [undefined]) {
          yield {
            description: [verb, path ?? full, name, namespace && `in ${namespace}`].filter(Boolean).join(' '),
            review: path
              ? { nonResourceAttributes: { verb, path } }
              : { resourceAttributes: { verb, group, resource, subresource, name, namespace } },
          };
        }
      }
    }
  }
}

async function firstDenied(client: KubeClient, rules: Rules): Promise<string | undefined> {
  for (const { description, review } of rightsIn(rules)) {
    const answer = await client.request<{ status: { allowed: boolean } }>({
      method: 'POST',
      path: REVIEWS,
      body: { spec: review },
    });
    if (!answer.status.allowed) return description;
  }
  return undefined;
}

/** A right that this spec needs and no longer has, in words. Each identity reviews its own access, which any may. */
export async function missingRight(client: KubeClient, { manifest }: FunctionSpec): Promise<string | undefined> {
  const own = await firstDenied(clientOf(client, manifest.name), functionRules(manifest));
  if (own) return `the function may no longer ${own}`;
  const { cluster, namespaced } = watchRules(manifest);
  // A function does without the right to get its CRDs, and may never have had it.
  const needed = cluster.filter(({ apiGroups, resourceNames }) => !(apiGroups?.[0] === CRD_GROUP && resourceNames));
  const watching = await firstDenied(client, { cluster: needed, namespaced });
  return watching && `the platform may no longer ${watching}`;
}
