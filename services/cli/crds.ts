import { pause } from '../../lib/base/clock.ts';
import { messageOf, UserError } from '../../lib/base/errors.ts';
import { canonical } from '../../lib/base/json.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import { crdPath } from '../../lib/kube/crd.ts';
import type { KubeClient, KubeObject } from '../../lib/kube/types.ts';
import type { LoadedFunction } from '../../lib/function-host/types.ts';

const GENERATED = 'evenkeel.dev/generated';
const ESTABLISH_MS = 30_000;

export interface Crd {
  metadata: { name: string; labels?: Record<string, string> };
}

type Served = KubeObject & { status?: { conditions?: { type: string; status: string; message: string }[] | null } };

/** The functions' CRDs, each once and labelled as generated. */
export function crdsOf(functions: Pick<LoadedFunction, 'manifest' | 'crds'>[]): Crd[] {
  const byName = new Map<string, { crd: Crd; from: string }>();
  for (const { manifest, crds } of functions) {
    for (const crd of crds as Crd[]) {
      const known = byName.get(crd.metadata.name);
      if (known && canonical(known.crd) !== canonical(crd)) {
        throw new UserError(
          `Functions "${known.from}" and "${manifest.name}" define ${crd.metadata.name} differently. Call defineResource once, and import the result in both.`,
        );
      }
      byName.set(crd.metadata.name, { crd, from: manifest.name });
    }
  }
  return [...byName.values()].map(({ crd }) => {
    return { ...crd, metadata: { ...crd.metadata, labels: { ...crd.metadata.labels, [GENERATED]: 'true' } } };
  });
}

/**
 * Applies a CRD and waits until it is served. One that something else installed is left alone, because a partial
 * schema written over it would prune its objects' other fields.
 */
export async function installCrd(client: KubeClient, crd: Crd): Promise<'applied' | 'foreign'> {
  const { name } = crd.metadata;
  const path = crdPath(name);
  try {
    const existing = await client.request<Served>({ method: 'GET', path }).catch((error: unknown) => {
      if (!isApiError(error, 404)) throw error;
    });
    if (existing && !existing.metadata.labels?.[GENERATED]) return 'foreign';
    const headers = { 'content-type': 'application/apply-patch+yaml' };
    const query = { fieldManager: 'evenkeel', force: 'true' };
    let served = await client.request<Served>({ method: 'PATCH', path, query, headers, body: crd });
    for (const deadline = Date.now() + ESTABLISH_MS; ; served = await client.request<Served>({ method: 'GET', path })) {
      const conditions = served.status?.conditions ?? [];
      const refused = conditions.find(({ type, status }) => type === 'NamesAccepted' && status === 'False');
      if (refused) throw new Error(refused.message);
      if (conditions.some(({ type, status }) => type === 'Established' && status === 'True')) return 'applied';
      if (Date.now() > deadline) throw new Error('the API server has not established it');
      await pause(25);
    }
  } catch (error) {
    const fix = isApiError(error, 403)
      ? 'Have an administrator apply the output of `evenkeel generate --only crd`'
      : 'Check its defineResource call';
    throw new UserError(`Cannot install the CRD ${name}: ${messageOf(error)}. ${fix}.`);
  }
}

export const FOREIGN_CRD = `was not made by Evenkeel, so it is left as it is. To hand it over, label it ${GENERATED}=true`;
