// How a function's CRD is marked and applied.
import { crdPath } from '../kube/crd.ts';
import type { KubeClient } from '../kube/types.ts';
import type { Crd } from '../validation/schema.ts';

export const GENERATED_LABEL = 'evenkeel.dev/generated';

export const isGenerated = (crd: Crd): boolean => Boolean(crd.metadata.labels?.[GENERATED_LABEL]);

/** Until then it has no objects. */
export function isEstablished(crd: Crd): boolean {
  return crd.status?.conditions?.some(({ type, status }) => type === 'Established' && status === 'True') ?? false;
}

/** A forced server-side apply. */
export function applyCrd(client: KubeClient, crd: Crd, { dryRun = false } = {}): Promise<Crd> {
  return client.request<Crd>({
    method: 'PATCH',
    path: crdPath(crd.metadata.name),
    query: { fieldManager: 'evenkeel', force: 'true', dryRun: dryRun ? 'All' : undefined },
    headers: { 'content-type': 'application/apply-patch+yaml' },
    body: crd,
  });
}
