import { resourcePath } from '../../lib/kube/paths.ts';
import type { ApiRequest, ResourceInfo } from '../../lib/kube/types.ts';
import type { Source } from '../../lib/manifest/manifest.ts';

export interface Target {
  source: Source;
  info: ResourceInfo;
  /** The server has refused to encode this kind as metadata. */
  plainJson: boolean;
}

const JSON_TYPE = 'application/json';
const NAME_SELECTOR = /(?:^|,)(metadata\.name==?[^,]+)/;

/** Never at resourceVersion 0, which may be stale and ignores `limit`. */
export function pageRequest(target: Target, limit: number, token?: string): ApiRequest {
  return {
    method: 'GET',
    path: pathOf(target.info, target.source.namespace),
    query: { ...selectors(target.source), limit: String(limit), continue: token },
    headers: { accept: accept(target, 'PartialObjectMetadataList'), 'accept-encoding': 'gzip' },
  };
}

/** Without a resourceVersion it is a streaming list: the current objects, then a bookmark that marks their end. */
export function watchRequest(target: Target, timeoutSeconds: number, resourceVersion?: string): ApiRequest {
  const from =
    resourceVersion === undefined
      ? { sendInitialEvents: 'true', resourceVersionMatch: 'NotOlderThan' }
      : { resourceVersion };
  return {
    method: 'GET',
    path: pathOf(target.info, target.source.namespace),
    query: {
      ...selectors(target.source),
      ...from,
      watch: 'true',
      allowWatchBookmarks: 'true',
      timeoutSeconds: String(timeoutSeconds),
    },
    headers: { accept: accept(target, 'PartialObjectMetadata') },
  };
}

/**
 * A list of one name in one namespace, which the server answers by reading a single key. Who may list every namespace
 * may list `default`. A source that selects a name keeps it, since its RBAC rule may allow no other.
 */
export function probeRequest(target: Target, notOlderThan?: string): ApiRequest {
  const { source, info } = target;
  return {
    method: 'GET',
    path: pathOf(info, source.namespace ?? 'default'),
    query: {
      fieldSelector: NAME_SELECTOR.exec(source.fieldSelector ?? '')?.[1] ?? 'metadata.name=evenkeel-probe',
      limit: '1',
      ...(notOlderThan && { resourceVersion: notOlderThan, resourceVersionMatch: 'NotOlderThan' }),
    },
    headers: { accept: accept(target, 'PartialObjectMetadataList') },
  };
}

function pathOf(info: ResourceInfo, namespace: string | undefined): string {
  return resourcePath(info, { namespace: info.namespaced ? namespace : undefined });
}

function selectors({ labelSelector, fieldSelector }: Source): Record<string, string | undefined> {
  return { labelSelector: labelSelector || undefined, fieldSelector: fieldSelector || undefined };
}

function accept({ source, plainJson }: Target, as: string): string {
  return source.metadataOnly && !plainJson ? `${JSON_TYPE};as=${as};g=meta.k8s.io;v=v1,${JSON_TYPE}` : JSON_TYPE;
}
