import { UserError } from '../base/errors.ts';
import type { ResourceInfo, ResourceRef } from './types.ts';

/** The API group, which is empty for the core group. */
export function groupOf(apiVersion: string): string {
  const slash = apiVersion.indexOf('/');
  return slash < 0 ? '' : apiVersion.slice(0, slash);
}

/** A kind whatever its version, as in `Deployment.apps`. */
export function kindOf({ apiVersion, kind }: ResourceRef): string {
  const group = groupOf(apiVersion);
  return group ? `${kind}.${group}` : kind;
}

export function isSecret(ref: ResourceRef): boolean {
  return ref.kind === 'Secret' && ref.apiVersion === 'v1';
}

/** `/api/v1` or `/apis/GROUP/VERSION`. */
export function groupVersionPath(apiVersion: string): string {
  const slash = apiVersion.indexOf('/');
  if (slash < 0) return `/api/${segment(apiVersion, 'API version')}`;
  return `/apis/${segment(apiVersion.slice(0, slash), 'API group')}/${segment(apiVersion.slice(slash + 1), 'API version')}`;
}

/** The path of a collection, an object or a subresource. With no namespace, a collection spans them all. */
export function resourcePath(
  info: ResourceInfo,
  { namespace, name, subresource }: { namespace?: string; name?: string; subresource?: string } = {},
): string {
  let path = groupVersionPath(info.apiVersion);
  if (info.namespaced && namespace !== undefined) path += `/namespaces/${segment(namespace, 'namespace')}`;
  path += `/${segment(info.plural, 'plural')}`;
  if (name === undefined) {
    if (subresource === undefined) return path;
    throw new UserError(`The subresource ${JSON.stringify(subresource)} belongs to one ${info.kind}. Give its name.`);
  }
  path += `/${segment(name, `${info.kind} name`)}`;
  if (info.namespaced && namespace === undefined) {
    throw new UserError(`${info.kind} ${JSON.stringify(name)} is of a namespaced kind. Give its namespace.`);
  }
  return subresource === undefined ? path : `${path}/${segment(subresource, 'subresource')}`;
}

// Escaping is not enough for these: the server unescapes before it routes, and an empty name means the whole collection.
function segment(value: unknown, what: string): string {
  if (typeof value !== 'string' || value === '' || value === '.' || value === '..' || value.includes('/')) {
    throw new UserError(
      `${JSON.stringify(value)} is not a valid ${what}. Give a string that is not empty, "." or "..", and has no "/".`,
    );
  }
  return encodeURIComponent(value.toWellFormed());
}
