import { resourcePath } from '../../lib/kube/paths.ts';
import type { ApiRequest, ResourceInfo } from '../../lib/kube/types.ts';
import type { Source } from '../../lib/manifest/manifest.ts';

/** What is listed and watched, and in which encoding. */
export interface Collection {
  source: Source;
  info: ResourceInfo;
  /** The server has refused to encode this kind as metadata. */
  plainJson: boolean;
}

const JSON_TYPE = 'application/json';
const NAME_SELECTOR = /(?:^|,)(metadata\.name==?[^,]+)/;

/** Never at resourceVersion 0, which may be stale and ignores `limit`. */
export function pageRequest(collection: Collection, limit: number, token?: string): ApiRequest {
  return {
    method: 'GET',
    path: pathOf(collection.info, collection.source.namespace),
    query: { ...selectors(collection.source), limit: String(limit), continue: token },
    headers: { accept: accept(collection, 'PartialObjectMetadataList'), 'accept-encoding': 'gzip' },
  };
}

/** Without a resourceVersion it is a streaming list: the current objects, then a bookmark that marks their end. */
export function watchRequest(collection: Collection, timeoutSeconds: number, resourceVersion?: string): ApiRequest {
  const from =
    resourceVersion === undefined
      ? { sendInitialEvents: 'true', resourceVersionMatch: 'NotOlderThan' }
      : { resourceVersion };
  return {
    method: 'GET',
    path: pathOf(collection.info, collection.source.namespace),
    query: {
      ...selectors(collection.source),
      ...from,
      watch: 'true',
      allowWatchBookmarks: 'true',
      timeoutSeconds: String(timeoutSeconds),
    },
    headers: { accept: accept(collection, 'PartialObjectMetadata') },
  };
}

/**
 * A list of one name in one namespace, which the server answers by reading a single key. Who may list every namespace
 * may list `default`. A source that selects a name keeps it, since its RBAC rule may allow no other.
 */
export function probeRequest(collection: Collection, notOlderThan?: string): ApiRequest {
  const { source, info } = collection;
  return {
    method: 'GET',
    path: pathOf(info, source.namespace ?? 'default'),
    query: {
      fieldSelector: NAME_SELECTOR.exec(source.fieldSelector ?? '')?.[1] ?? 'metadata.name=evenkeel-probe',
      limit: '1',
      ...(notOlderThan && { resourceVersion: notOlderThan, resourceVersionMatch: 'NotOlderThan' }),
    },
    headers: { accept: accept(collection, 'PartialObjectMetadataList') },
  };
}

function pathOf(info: ResourceInfo, namespace: string | undefined): string {
  return resourcePath(info, { namespace: info.namespaced ? namespace : undefined });
}

function selectors({ labelSelector, fieldSelector }: Source): Record<string, string | undefined> {
  return { labelSelector: labelSelector || undefined, fieldSelector: fieldSelector || undefined };
}

function accept({ source, plainJson }: Collection, as: string): string {
  return source.metadataOnly && !plainJson ? `${JSON_TYPE};as=${as};g=meta.k8s.io;v=v1,${JSON_TYPE}` : JSON_TYPE;
}
