import { isBuiltIn } from './built-in.ts';
import { groupOf } from './paths.ts';

export const CRD_GROUP = 'apiextensions.k8s.io';
export const CRD_PLURAL = 'customresourcedefinitions';

export const crdPath = (name: string): string => `/apis/${CRD_GROUP}/v1/${CRD_PLURAL}/${encodeURIComponent(name)}`;

/** The name of the kind's CRD, if it has one. The API server accepts no other. */
export const crdName = (apiVersion: string, plural: string): string => `${plural}.${groupOf(apiVersion)}`;

/**
 * Whether a CRD may decide what is cached of a kind. Its defaults and pruning apply as an object is read, so they
 * change what is served with no event and no new resourceVersion. They leave metadata alone.
 */
export function dependsOnCrd(watched: { apiVersion: string; metadataOnly?: boolean }): boolean {
  return !watched.metadataOnly && !isBuiltIn(watched);
}
