import { isRecord } from '../../../lib/base/json.ts';
import { ApiError, isApiError } from '../../../lib/kube/api-error.ts';
import { failureStatus } from '../../../lib/kube/http/failures.ts';
import { isSecret, resourcePath } from '../../../lib/kube/paths.ts';
import { getIfPresent, mergePatch, WRITE_FORMS } from '../../../lib/kube/requests.ts';
import { ONLY_IF_ABSENT, type ApiRequest, type KubeObject, type Metadata } from '../../../lib/kube/types.ts';
import { sourceFor } from '../../../lib/manifest/bindings.ts';
import type { Evidence } from '../../../lib/ownership/rule.ts';
import { UNKNOWN_VERSION } from '../../../lib/store/key-state.ts';
import { nameOf } from '../../../lib/store/names.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';
import type { Address, DeclaredKind } from '../address.ts';
import { otherManager } from '../fights.ts';
import { objectId } from '../object-id.ts';
import type { Call } from '../run.ts';
import type { Entry } from './journal.ts';
import { received } from './live.ts';
import { versionOf } from './read-your-writes.ts';
import type { Wanted } from './skipped-writes.ts';

/** Every write of an object passes through here. Those of `ctx.request` use only `sendEntry` and `noteVersion`. */

/** How often a write that meets another version of its object is tried. */
export const ATTEMPTS = 8;

export interface Write extends Pick<Wanted, 'subresource' | 'manager'> {
  type: Exclude<keyof typeof WRITE_FORMS, 'replace'>;
  body: unknown;
  /** The object as it was last seen, if it exists. */
  before?: Stored;
  /** An apply, merge or strategic patch is then skipped if it would not change `before`. */
  skippable?: boolean;
  /** What the write is meant to set, shaped like the object. A write without it is never part of a fight. */
  fields?: unknown;
  /** The write lands on no other object of its name. */
  uid?: string;
  /** The write lands on this version of the object, or draws a 409. */
  onlyAt?: Stored;
  /** An apply lands only if the object does not exist, or draws a 409. */
  onlyIfAbsent?: boolean;
  unread?: Entry['unread'];
  /** What the key's history calls it, in place of its verb. */
  shownAs?: string;
}

/** For a write that is answered with the stored object and not sent. No later read of the key gives an older one. */
export function unwritten({ journal }: Call, address: Address, stored: Stored): Stored {
  journal.add({ kind: address, place: address, version: versionOf(stored) });
  return stored;
}

/** Sends a write unless it would change nothing, and gives the object as it then is. */
export async function write(call: Call, address: Address, write: Write): Promise<Stored> {
  const { before } = write;
  const wanted = write.skippable && (write as Wanted);
  if (wanted && before && call.skippedWrites.changesNothing(address.id, wanted, before)) {
    if (call.scope.rights) {
      const path = resourcePath(address.info, { ...address, subresource: write.subresource });
      await call.requests.expectRightTo(mergePatch(path, write.body));
    }
    return unwritten(call, address, before);
  }
  const result = await send(call, address, write);
  if (wanted) call.skippedWrites.learn(address.id, wanted, result);
  return result;
}

function guarded({ body, type, uid, onlyAt, onlyIfAbsent }: Write): unknown {
  if (!isRecord(body) || !(uid || onlyAt || onlyIfAbsent)) return body;
  const metadata: Partial<Metadata> = { ...(body.metadata as object) };
  if (uid && !(type === 'apply' && 'uid' in metadata)) metadata.uid = uid;
  if (onlyIfAbsent) metadata.resourceVersion = ONLY_IF_ABSENT;
  else if (onlyAt && !('resourceVersion' in metadata)) metadata.resourceVersion = versionOf(onlyAt);
  return { ...body, metadata };
}

/** Sends a write, and notes what the key needs in order to read it back. */
async function send(call: Call, address: Address, write: Write): Promise<Stored> {
  const { scope, lock, journal, fights, primary } = call;
  const { type, subresource, fields, before, unread } = write;
  const { info, namespace, name, key } = address;
  const body = guarded(write);
  const path = resourcePath(info, type === 'create' ? { namespace } : { namespace, name, subresource });
  if (isSecret(info)) call.redactor.learn(body);
  const written = { kind: info.kind, name: key, subresource, fields };
  const overwritten = fields !== undefined && fights.overwritten(written, before?.object);
  if (overwritten && fights.aboutToReport) {
    // The cache holds no other manager's fields. If this fails, the report goes without the name.
    const object = await getIfPresent(call, resourcePath(info, address)).catch(() => undefined);
    fights.otherManager = object && otherManager(object, fields, scope.manager);
  }
  await call.announce(address.groupKind);
  lock.check();
  const { method, contentType } = WRITE_FORMS[type];
  const verb = write.shownAs ?? (method === 'PATCH' && type !== 'apply' ? 'patch' : type);
  const line = `${verb} ${info.kind}${subresource ? `/${subresource}` : ''} ${key}`;
  const place = type === 'create' && fields === undefined ? undefined : address;
  const entry = journal.add({ line, kind: address, place, version: UNKNOWN_VERSION, unread });
  journal.writing(address.id, entry);

  const query =
    type === 'delete'
      ? undefined
      : { fieldManager: write.manager ?? scope.manager, force: type === 'apply' ? 'true' : undefined };
  const headers = method === 'PATCH' ? { 'content-type': contentType } : undefined;
  const raw = await sendEntry<KubeObject>(call, entry, { method, path, query, body, headers });
  if (fields !== undefined) fights.wrote(written, type === 'delete' ? undefined : raw, overwritten);
  if (type === 'delete') {
    entry.event = `-${before!.object.metadata.uid}`;
    return { object: raw };
  }

  const { uid, resourceVersion } = raw.metadata;
  entry.place ??= { name: raw.metadata.name, namespace };
  entry.event = resourceVersion;
  if (type === 'create' || write.onlyIfAbsent) call.hold.made.add(uid);
  const whole = !subresource || subresource === 'status';
  const stored = whole ? received(call, info, raw) : { object: raw };
  if (noteVersion(call, entry, address, raw.metadata) && whole) {
    const id = objectId(info, nameOf(raw.metadata));
    journal.saw(id, stored);
    if (!isSecret(info)) scope.responses.set(id, stored);
    if (uid === primary.uid && raw.apiVersion === primary.object.apiVersion) primary.stored = stored;
  }
  return stored;
}

/** Sends the request of a journal entry whose version is unknown. A refusal takes that back. */
export async function sendEntry<T>(call: Call, entry: Entry, request: ApiRequest): Promise<T> {
  let attempts = 0;
  const beforeSend = (): void => {
    call.lock.check();
    attempts++;
  };
  try {
    return await call.request<T>({ ...request, beforeSend });
  } catch (error) {
    if (!isApiError(error) || error.code < 400 || error.code >= 500) throw error;
    entry.line += ` (refused with ${error.code})`;
    // Only the refusal of a sole attempt shows that nothing was written. And to the function a refused delete may be a
    // success, so the object's absence must be read back.
    if (attempts === 1 && request.method !== 'DELETE') entry.version = undefined;
    throw error;
  }
}

/** Gives the entry the version in its write's answer. False if that is not the version which the write made. */
export function noteVersion(call: Call, entry: Entry, { declared }: DeclaredKind, answer: Metadata): boolean {
  const { namespace, resourceVersion, deletionTimestamp, finalizers } = answer;
  // Taking the last finalizer off deletes the object, at a version that the answer does not give.
  if (deletionTimestamp && !finalizers?.length) return false;
  entry.version = resourceVersion;
  for (const each of declared) {
    const source = sourceFor(each, namespace);
    if (source) call.dependencies.wrote(source.id, resourceVersion);
  }
  return true;
}

/** Without a `uid`, it is that of the object which is found. Without `before`, the object is fetched. */
export type Guard = Pick<Write, 'uid' | 'before' | 'subresource' | 'fields' | 'manager' | 'shownAs'> & {
  type?: Wanted['type'];
};

/** An error as the API server would give it of the object. */
export function refusal(at: Address, code: number, reason: string, text: string, cause?: unknown): ApiError {
  const status = { ...failureStatus(code, reason, `${at.info.kind} ${at.key} ${text}`), details: { name: at.name } };
  return new ApiError(status, cause === undefined ? undefined : { cause });
}

export const replaced = (address: Address, cause?: unknown): ApiError =>
  refusal(address, 409, 'Conflict', 'was deleted and made again since it was read, so the write was not made', cause);

/**
 * Patches an object only as it was seen, and looks again if it has moved on. The guard is the resourceVersion, because
 * a custom resource's /status ignores a UID in the patch. `build` returns nothing to leave the object alone.
 */
export async function guardedPatch(
  call: Call,
  address: Address,
  guard: Guard,
  build: (object: KubeObject, stored: Evidence) => Record<string, unknown> | undefined,
): Promise<Stored> {
  const { type = 'merge', subresource, fields, manager, shownAs } = guard;
  let { uid, before } = guard;
  const form = { type, subresource, manager, shownAs, skippable: true };
  for (let attempt = 1; ; attempt++, before = undefined) {
    if (!before || (uid && before.object.metadata.uid !== uid)) {
      const place = { ...address, subresource: subresource === 'status' ? undefined : subresource };
      const raw = await call.request<KubeObject>({ method: 'GET', path: resourcePath(address.info, place) });
      before = raw.kind === address.info.kind ? received(call, address.info, raw) : { object: raw };
      if (uid && raw.metadata.uid !== uid) throw replaced(address);
    }
    uid = before.object.metadata.uid;
    const body = build(before.object, before);
    if (!body) return before;
    try {
      return await write(call, address, { ...form, body, fields: fields ?? body, before, onlyAt: before });
    } catch (error) {
      // A version that the function has named itself is not ours to move on.
      const named = isRecord(body.metadata) && body.metadata.resourceVersion !== undefined;
      if (!isApiError(error, 409) || attempt === ATTEMPTS || named) throw error;
    }
  }
}
