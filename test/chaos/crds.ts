import type { Cluster } from '../support/cluster.ts';
import { waitFor } from '../support/wait.ts';

/** Edits of the workload's CRDs, as an administrator makes them: the platform is not told. */

type Plural = 'items' | 'inputs';

/** Tries until it lands, since the API server may be away. */
async function edit(cluster: Cluster, plural: Plural, path: string, value: object): Promise<void> {
  const crd = `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${plural}.chaos.example.com`;
  const patch = [{ op: 'add', path: `/spec/versions/0/${path}`, value }];
  await waitFor(() => cluster.api('PATCH', crd, patch, 'application/json-patch+json'), { what: `an edit of ${crd}` });
}

export function setDefault(cluster: Cluster, plural: Plural, field: string, value: string): Promise<void> {
  const path = `schema/openAPIV3Schema/properties/spec/properties/${field}`;
  return edit(cluster, plural, path, { type: 'string', default: value });
}

export function setStatusSubresource(cluster: Cluster, on: boolean): Promise<void> {
  return edit(cluster, 'items', 'subresources', on ? { status: {} } : {});
}
