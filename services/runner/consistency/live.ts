import { isApiError } from '../../../lib/kube/api-error.ts';
import { managedFieldsOf } from '../../../lib/kube/field-set.ts';
import { forFunction } from '../../../lib/kube/normalize.ts';
import { isSecret, resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeList, KubeObject, ResourceInfo } from '../../../lib/kube/types.ts';
import type { Source } from '../../../lib/manifest/manifest.ts';
import { recordOf } from '../../../lib/ownership/record.ts';
import type { Evidence } from '../../../lib/ownership/rule.ts';
import { UNKNOWN_VERSION } from '../../../lib/store/key-state.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';
import type { DeclaredKind, Address } from '../address.ts';
import type { Call, Run } from '../run.ts';

/** Reads that go to the API server. */

export const METADATA_LIST = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';

const AT_ONCE = 8;

/** Makes a request for each item, a few at a time. */
export async function inGroups<T, Result>(items: T[], request: (item: T) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  for (let at = 0; at < items.length; at += AT_ONCE) {
    results.push(...(await Promise.all(items.slice(at, at + AT_ONCE).map(request))));
  }
  return results;
}

/** A server's answer as the runner keeps it. A Secret still has its data. */
export function received(run: Run, { apiVersion, kind }: ResourceInfo, raw: KubeObject): Evidence {
  const stored = {
    ...recordOf(raw, { apiVersion, kind }),
    managedFields: managedFieldsOf(raw.metadata),
    object: forFunction(raw, { apiVersion, kind, metadataOnly: false }),
  };
  noteSecret(run, stored);
  return stored;
}

function noteSecret(run: Run, stored: Stored): void {
  if (!isSecret(stored.object)) return;
  run.redactor.learn(stored.object);
  run.scope.fetchedSecrets.keep(stored);
}

/** A 404 that does not name the object is about the path, and says nothing of the object. */
export function unlessAbsent(error: unknown): undefined {
  if (!isApiError(error, 404) || !error.details?.name) throw error;
}

export async function getLive({ run, traceparent }: Call, address: Address): Promise<Evidence | undefined> {
  const request = { method: 'GET', path: resourcePath(address.info, address) };
  const raw = await run.request<KubeObject>(request, traceparent).catch(unlessAbsent);
  const stored = raw && received(run, address.info, raw);
  run.known.saw(address.id, stored);
  return stored;
}

interface LiveFilter {
  namespace?: string;
  labelSelector?: string;
  metadataOnly?: boolean;
  /** Asked page by page, so that what is not wanted is not held. */
  keep(stored: Stored): boolean;
}

export async function listLive(
  { run, traceparent }: Call,
  { info }: DeclaredKind,
  source: Source,
  filter: LiveFilter,
): Promise<{ objects: Stored[]; resourceVersion: string }> {
  const path = resourcePath(info, { namespace: filter.namespace ?? source.namespace });
  const labelSelector = [source.labelSelector, filter.labelSelector?.trim()].filter(Boolean).join(',') || undefined;
  const { metadataOnly = false } = filter;
  const headers = metadataOnly ? { accept: METADATA_LIST } : undefined;
  const objects: Stored[] = [];
  for (let next: string | undefined; ;) {
    const query = { labelSelector, fieldSelector: source.fieldSelector, limit: '500', continue: next };
    const { items, metadata } = await run.request<KubeList>({ method: 'GET', path, query, headers }, traceparent);
    for (const raw of items ?? []) {
      const stored = { ...recordOf(raw, info), object: forFunction(raw, { ...info, metadataOnly }) };
      if (!filter.keep(stored)) continue;
      if (!metadataOnly) noteSecret(run, stored);
      objects.push(stored);
    }
    next = metadata.continue;
    if (!next) return { objects, resourceVersion: metadata.resourceVersion };
  }
}

/**
 * The version of the last write of this kind by the key's earlier runs. If that write's answer was lost, the server's
 * version as of now stands in for it. That is asked in the namespace that is being read, as another may be forbidden.
 */
export async function writtenEarlier(
  { run, traceparent }: Call,
  { info, groupKind }: DeclaredKind,
  { namespace }: Pick<Source, 'namespace'>,
): Promise<string | undefined> {
  const { earlier } = run.known;
  if (earlier[groupKind] === UNKNOWN_VERSION) {
    const path = resourcePath(info, { namespace });
    const request = { method: 'GET', path, query: { limit: '1' }, headers: { accept: METADATA_LIST } };
    earlier[groupKind] = (await run.request<KubeList>(request, traceparent)).metadata.resourceVersion;
  }
  return earlier[groupKind];
}
