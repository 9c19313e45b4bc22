import { isApiError } from '../../../lib/kube/api-error.ts';
import { appliedFields, forFunction, normalize } from '../../../lib/kube/normalize.ts';
import { isSecret, resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeList, KubeObject, ResourceInfo } from '../../../lib/kube/types.ts';
import type { Source } from '../../../lib/manifest/manifest.ts';
import { UNSURE } from '../../../lib/store/key-state.ts';
import type { Stored } from '../../../lib/store/store.ts';
import type { Call, Run } from '../run.ts';
import type { Kind, Target } from '../address.ts';

/** Reads that go to the API server. */

const METADATA_LIST = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';

/** A server's answer as the runner keeps it. A Secret still has its data. */
export function received(run: Run, { apiVersion, kind }: ResourceInfo, raw: KubeObject): Stored {
  const applied = appliedFields(raw);
  const object = forFunction(raw, { apiVersion, kind, metadataOnly: false });
  if (isSecret(object)) run.redactor.learn(object);
  return { object, applied };
}

export function metadataOf({ apiVersion, kind, metadata }: KubeObject): KubeObject {
  return normalize({ apiVersion, kind, metadata: { ...metadata } }, { apiVersion, kind, metadataOnly: true });
}

/** A 404 that does not name the object is about the path, and says nothing of the object. */
export function unlessAbsent(error: unknown): undefined {
  if (!isApiError(error, 404) || !error.details?.name) throw error;
}

export async function getLive({ run, traceparent }: Call, target: Target): Promise<Stored | undefined> {
  const request = { method: 'GET', path: resourcePath(target.info, target) };
  const raw = await run.request<KubeObject>(request, traceparent).catch(unlessAbsent);
  const stored = raw && received(run, target.info, raw);
  run.ledger.saw(target.id, stored);
  return stored;
}

export async function listLive(
  { run, traceparent }: Call,
  { info }: Kind,
  source: Source,
  filter: { namespace?: string; labelSelector?: string },
): Promise<{ objects: KubeObject[]; resourceVersion: string }> {
  const path = resourcePath(info, { namespace: filter.namespace ?? source.namespace });
  const labelSelector = [source.labelSelector, filter.labelSelector?.trim()].filter(Boolean).join(',') || undefined;
  const objects: KubeObject[] = [];
  for (let next: string | undefined; ;) {
    const query = { labelSelector, fieldSelector: source.fieldSelector, limit: '500', continue: next };
    const { items, metadata } = await run.request<KubeList>({ method: 'GET', path, query }, traceparent);
    for (const raw of items ?? []) objects.push(received(run, info, raw).object);
    next = metadata.continue;
    if (!next) return { objects, resourceVersion: metadata.resourceVersion };
  }
}

/** The mark of the key's earlier runs. One that is unsure is settled with the server's version as of now. */
export async function earlierMark(
  { run, traceparent }: Call,
  { info, mark, declared }: Kind,
): Promise<string | undefined> {
  const { earlier } = run.ledger;
  if (earlier[mark] === UNSURE) {
    const path = resourcePath(info, { namespace: declared[0].sources[0]?.namespace });
    const request = { method: 'GET', path, query: { limit: '1' }, headers: { accept: METADATA_LIST } };
    earlier[mark] = (await run.request<KubeList>(request, traceparent)).metadata.resourceVersion;
  }
  return earlier[mark];
}
