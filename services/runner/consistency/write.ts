import { isRecord } from '../../../lib/base/json.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import { isSecret, resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeObject } from '../../../lib/kube/types.ts';
import { sourceFor } from '../../../lib/manifest/plan.ts';
import { nameTag, topic } from '../../../lib/manifest/tags.ts';
import { nameOf, type Stored } from '../../../lib/store/store.ts';
import { otherManager, type Written } from '../fights.ts';
import { freshest, readCache } from './read.ts';
import { getLive, received } from './live.ts';
import { objectId, type Call, type Run } from '../run.ts';
import { hasSelector, watching, type Target } from '../address.ts';

export const CONTENT_TYPES = {
  merge: 'application/merge-patch+json',
  json: 'application/json-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  apply: 'application/apply-patch+yaml',
};

export interface Write {
  verb: 'apply' | 'create' | 'patch' | 'delete';
  type?: keyof typeof CONTENT_TYPES;
  subresource?: string;
  body: unknown;
  /** The object as it was last seen, if it exists. */
  before?: Stored;
  /** What the write is meant to set, shaped like the object. A write without it is never part of a fight. */
  fields?: unknown;
  /** The write lands on this version of the object, or draws a 409. */
  onlyAt?: Stored;
  /** The store has just checked the lock and noted the write, in the read that came before. */
  marked?: boolean;
}

export interface Current {
  stored?: Stored;
  marked: boolean;
}

/**
 * The whole object as it stands before a write, from the cache where that can say. With `track`, the key runs again when
 * it changes.
 */
export async function current(
  call: Call,
  target: Target,
  { track = false, live = false }: { track?: boolean; live?: boolean } = {},
): Promise<Current> {
  call.run.seen.add(target.id);
  const declared = watching(target);
  if (!declared) return { stored: await getLive(call, target), marked: false };
  const source = sourceFor(declared, target.namespace)!;
  const topics = track ? [topic(declared.view.id, nameTag(target.key))] : [];
  const answer = await readCache(call, declared, source, { find: { name: target.key }, topics, writing: target.mark });
  const from = { declared, source, answer };
  const found = await freshest(call, target, from, live);
  // Changes to an object that is out of scope wake nobody, so a stale copy of one must not excuse a write.
  const unwatched = !found.inside && found.stored === answer.entries[0];
  const confirm = !live && (found.stored ? !found.whole || unwatched : hasSelector(declared));
  return {
    stored: confirm ? (await freshest(call, target, from, true)).stored : found.stored,
    // After a live read, time has passed since the lock was checked.
    marked: !confirm && call.run.ledger.object(target.id) === undefined,
  };
}

/** Whether somebody has changed what the key last wrote here. Before a fight is reported, it finds out who. */
async function contested(
  { run, traceparent }: Call,
  target: Target,
  written: Written,
  before?: Stored,
): Promise<boolean> {
  if (!run.fights.overwritten(written, before?.object)) return false;
  if (run.fights.aboutToReport) {
    const request = { method: 'GET', path: resourcePath(target.info, target) };
    // The cache holds no other manager's fields. If this fails, the report goes without the name.
    const object = await run.request<KubeObject>(request, traceparent).catch(() => undefined);
    run.fights.otherManager = object && otherManager(object, written.fields, run.manager);
  }
  return true;
}

function conditional({ body, type, onlyAt }: Write): unknown {
  if (!onlyAt || !isRecord(body)) return body;
  const { uid, resourceVersion } = onlyAt.object.metadata;
  // Without the UID, an apply would make a deleted object again.
  return { ...body, metadata: { resourceVersion, ...(type === 'apply' && { uid }), ...(body.metadata as object) } };
}

/** Sends a write, and keeps the books that let this key read it back. */
export async function send(call: Call, target: Target, write: Write): Promise<Stored> {
  const { run, traceparent } = call;
  const { verb, type, subresource, fields } = write;
  const body = conditional(write);
  const { ledger } = run;
  const path = resourcePath(
    target.info,
    verb === 'create' ? { namespace: target.namespace } : { ...target, subresource },
  );
  if (isSecret(target.info)) run.redactor.learn(body);
  const written = { kind: target.info.kind, name: target.key, subresource, fields };
  const overwritten = fields !== undefined && (await contested(call, target, written, write.before));
  if (!write.marked || overwritten) await run.locked((store, lock) => store.markWrite(lock, target.mark));
  run.check();
  ledger.opened(
    target.mark,
    target.id,
    `${verb} ${target.info.kind}${subresource ? `/${subresource}` : ''} ${target.key}`,
  );

  let raw: KubeObject;
  let attempts = 0;
  const beforeSend = (): void => {
    run.check();
    attempts++;
  };
  try {
    const method = verb === 'create' ? 'POST' : verb === 'delete' ? 'DELETE' : 'PATCH';
    const query =
      verb === 'delete' ? undefined : { fieldManager: run.manager, force: verb === 'apply' ? 'true' : undefined };
    raw = await run.request(
      { method, path, query, body, beforeSend, headers: type && { 'content-type': CONTENT_TYPES[type] } },
      traceparent,
    );
  } catch (error) {
    // Only the refusal of a sole attempt shows that nothing was written.
    const refused = attempts === 1 && isApiError(error) && error.code >= 400 && error.code < 500;
    // To the function a refused delete may be a success, so the object's absence must be read back.
    if (refused && verb !== 'delete') ledger.closed(target.mark);
    throw error;
  }
  if (fields !== undefined) run.fights.wrote(written, verb === 'delete' ? undefined : raw, overwritten);
  if (verb === 'delete') return { object: raw };

  const { resourceVersion, deletionTimestamp, finalizers } = raw.metadata;
  ledger.echo(resourceVersion);
  const whole = !subresource || subresource === 'status';
  const stored = whole ? received(run, target.info, raw) : { object: raw };
  // Taking the last finalizer off deletes the object, at a version that the answer does not give.
  if (deletionTimestamp && !finalizers?.length) return stored;
  ledger.closed(target.mark, resourceVersion);
  follow(run, target, resourceVersion);
  if (whole) {
    const id = objectId(target.info, nameOf(raw.metadata));
    ledger.saw(id, stored);
    if (!isSecret(target.info)) run.scope.responses.set(id, stored);
    if (raw.metadata.uid === run.object.metadata.uid && raw.apiVersion === run.object.apiVersion) run.primary = stored;
  }
  return stored;
}

/** A write that is undone while the watch is down leaves no event. So the key runs again if a sync skips over it. */
function follow(run: Run, target: Target, resourceVersion: string): void {
  for (const declared of target.declared) {
    const source = sourceFor(declared, target.namespace);
    const stamp = source && run.stamps.get(source.id);
    if (source && stamp !== undefined) run.sawAhead(source.id, stamp, resourceVersion);
  }
}
