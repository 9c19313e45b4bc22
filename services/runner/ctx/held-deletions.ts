import { isRecord } from '../../../lib/base/json.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import { resourcePath } from '../../../lib/kube/paths.ts';
import { AS_METADATA, getIfPresent } from '../../../lib/kube/requests.ts';
import type { KubeObject, Metadata } from '../../../lib/kube/types.ts';
import { splitName } from '../../../lib/store/names.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';
import { kindFor, type Address } from '../address.ts';
import { HELD_TOPIC, onlyWrittenBy } from '../first-pass.ts';
import type { Call } from '../run.ts';
import { dependOn } from './outside.ts';

/** Every deletion that a function asks for passes through here first. ../first-pass.ts says which are held. */

async function isHeld(call: Call, doomed: string[]): Promise<boolean> {
  const { hold, primary, scope } = call;
  const { pass } = hold;
  if (!pass || primary.handler === 'finalize' || primary.state !== 'alive') return false;
  if (hold.hasChanged(primary.given ?? primary.object, doomed)) return false;
  if (!scope.manifest.standalone) {
    const { info } = await kindFor(call, scope.manifest.for);
    const live = await getIfPresent(call, resourcePath(info, primary.object.metadata));
    if (live && hold.wasEdited(live, pass)) return false;
  }
  // First, so that the end of the hold cannot fall between the look and the key's interest in it.
  await dependOn(call, HELD_TOPIC);
  return hold.pass !== undefined;
}

function refuse({ scope, hold }: Call, names: string[]): never {
  for (let count = names.length; count > 0; count--) scope.telemetry.childHandled(scope.manifest.name, 'held');
  throw hold.hold(names);
}

/** Throws if these deletions are held. */
export async function expectDeletable(call: Call, objects: [Address, Stored][]): Promise<void> {
  if (!call.hold.pass) return;
  const doomed = objects.flatMap(([address, { object }]) => (call.hold.made.has(object.metadata.uid) ? [] : address));
  const ids = doomed.map(({ id }) => id);
  if (ids.length === 0 || !(await isHeld(call, ids))) return;
  const names = doomed.map(({ info, key }) => `${info.kind} ${key}`);
  refuse(call, names);
}

/**
 * The same for `ctx.request`. A function may ask at every run for the deletion of what is not there, or is going already.
 * That is answered with what a read gives, and is not sent.
 */
export async function answerInPlaceOfDelete(
  call: Call,
  method: string,
  path: string,
  body: unknown,
): Promise<object | undefined> {
  const [route = ''] = path.split('?');
  const evicted = method === 'POST' ? /^(.*\/pods\/[^/]+)\/eviction\/?$/.exec(route)?.[1] : undefined;
  if (method !== 'DELETE' && !evicted) return undefined;
  const { made } = call.hold;
  if (made.has(evicted ?? route) || !(await isHeld(call, []))) return undefined;
  const headers = evicted ? AS_METADATA : undefined;
  const found = await call.request({ method: 'GET', path: evicted ?? path, headers }).catch((error: unknown) => {
    if (isApiError(error, 404)) throw error;
  });
  if (isRecord(found)) {
    const all = (Array.isArray(found.items) ? found.items : [found]).map(metadataOf);
    // A shorter grace period does something even to an object that is going.
    const hurries = path.includes('gracePeriodSeconds') || (isRecord(body) && 'gracePeriodSeconds' in body);
    if (all.every(({ deletionTimestamp }) => deletionTimestamp && !hurries)) return found;
    if (all.every(({ uid = '' }) => made.has(uid))) return undefined;
  }
  return refuse(call, [evicted ?? route]);
}

export const metadataOf = (answer: unknown): Partial<Metadata> =>
  isRecord(answer) && isRecord(answer.metadata) ? answer.metadata : {};

/** Tells the hold what a write by `ctx.request` has made. */
export function noteAnswer({ hold, primary }: Call, method: string, path: string, answer: unknown): void {
  const { uid, name, generation } = metadataOf(answer);
  const [route = ''] = path.split('?');
  // The answer to a write of a status may show somebody else's edit.
  if (uid === primary.uid && generation && route.endsWith(`/${name}`)) hold.ownGenerations.add(generation);
  // A POST to a subresource makes no object, though its answer may name one.
  if (method === 'POST' && uid && route.split('/').at(-2) !== name) hold.made.add(uid).add(`${route}/${name}`);
}

/** Before a run in a first pass: looks up who has written the objects whose events would free the key. */
export function forgetOwnEvents(call: Call): Promise<void> {
  const { hold, scope, primary } = call;
  const since = Date.parse(hold.pass!.since);
  return hold.forgetOwnEvents(primary.object, async ({ kind, name = '', version, at }) => {
    const ofKind = scope.declared.filter(({ declaration }) => declaration.kind === kind);
    const writable = ofKind.some(({ role }) => role !== 'reads') || scope.manifest.permissions.length > 0;
    // An object that is gone does not say who deleted it.
    if (!writable || version!.startsWith('-')) return false;
    const { info } = await kindFor(call, ofKind[0]!.declaration);
    const request = { method: 'GET', path: resourcePath(info, splitName(name)), headers: AS_METADATA };
    const live = await call.request<KubeObject>(request).catch((error: unknown) => {
      if (!isApiError(error, 403) && !isApiError(error, 404)) throw error;
    });
    const owned = ofKind.some(({ role }) => role === 'owns');
    return !!live && onlyWrittenBy(scope.manager, live, Math.min(since, at - (at % 1000)), owned);
  });
}
