// What a request is aimed at. A path that is not plainly understood has no target, and such a request is never sent.
import { groupOf, resourcePath } from '../kube/paths.ts';
import type { ApiRequest } from '../kube/types.ts';

/** A collection, an object or one of its subresources. */
export interface Target {
  apiVersion: string;
  plural: string;
  namespace?: string;
  name?: string;
  subresource?: string;
}

/** The API server answers these itself. */
const ABOUT_THE_SERVER = [
  'api',
  'apis',
  'version',
  'healthz',
  'livez',
  'readyz',
  'metrics',
  'openapi',
  'openid',
  '.well-known',
];
/** A GET of another subresource may act: `exec` runs a command, and `proxy` calls whatever is behind it. */
const READ_ONLY_SUBRESOURCES = [undefined, 'status', 'scale', 'log'];

function segmentsOf(path: string): string[] | undefined {
  try {
    const segments = path.split('?')[0]!.replace(/\/$/, '').split('/').slice(1).map(decodeURIComponent);
    return segments.some((each) => /^\.{0,2}$|\//.test(each)) ? undefined : segments;
  } catch {
    return undefined;
  }
}

/** `server` is a path that names no resource, such as `/version` or a group's list of kinds. */
export function targetOf(path: string): Target | 'server' | undefined {
  const segments = segmentsOf(path);
  if (!segments || !ABOUT_THE_SERVER.includes(segments[0] ?? 'api')) return undefined;
  const start = segments[0] === 'api' ? 2 : segments[0] === 'apis' ? 3 : Infinity;
  if (segments.length <= start) return 'server';
  const apiVersion = segments.slice(1, start).join('/');
  const rest = segments.slice(start);
  // The old forms, in which the verb is part of the path.
  if (rest[0] === 'watch' || rest[0] === 'proxy') return undefined;
  const ofNamespaceItself = apiVersion === 'v1' && (rest[2] === 'status' || rest[2] === 'finalize');
  const namespace = rest[0] === 'namespaces' && rest.length > 2 && !ofNamespaceItself ? rest[1] : undefined;
  const [plural, name, ...below] = namespace === undefined ? rest : rest.slice(2);
  return { apiVersion, plural: plural!, namespace, name, subresource: below.join('/') || undefined };
}

/** The query in the path, together with the one beside it. */
export function queryOf({ path, query = {} }: ApiRequest): Record<string, string | undefined> {
  const at = path.indexOf('?');
  return { ...query, ...(at >= 0 && Object.fromEntries(new URLSearchParams(path.slice(at)))) };
}

export function isHarmlessRead(method: string, target: ReturnType<typeof targetOf>): boolean {
  if (!target || !['GET', 'HEAD'].includes(method.toUpperCase())) return false;
  return target === 'server' || READ_ONLY_SUBRESOURCES.includes(target.subresource);
}

export function pathOf(target: Target): string {
  const { apiVersion, plural, namespace } = target;
  const info = { apiVersion, plural, kind: plural, namespaced: namespace !== undefined, subresources: [] };
  return resourcePath(info, target);
}

export const collectionOf = ({ apiVersion, plural }: Target): string => `${apiVersion} ${plural}`;
export const idOf = (target: Target): string => `${collectionOf(target)} ${target.namespace ?? ''}/${target.name}`;

export const isEvent = ({ apiVersion, plural }: Target): boolean =>
  plural === 'events' && ['', 'events.k8s.io'].includes(groupOf(apiVersion));

/** A question that is asked with a POST, such as a SubjectAccessReview. Nothing is stored. */
export const isReview = ({ apiVersion, plural }: Target): boolean =>
  plural.endsWith('reviews') && ['authentication.k8s.io', 'authorization.k8s.io'].includes(groupOf(apiVersion));
