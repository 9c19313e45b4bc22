import { digest } from '../../../lib/base/json.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import { isSecret, resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeObject } from '../../../lib/kube/types.ts';
import { sourceFor } from '../../../lib/manifest/plan.ts';
import { nameTag, topic } from '../../../lib/manifest/tags.ts';
import { nameOf, type Stored } from '../../../lib/store/store.ts';
import { freshest, readCache } from './cache.ts';
import { getLive, received } from './live.ts';
import { pruned, touchedPart } from './no-change.ts';
import { objectId, type Call, type Run } from './run.ts';
import { hasSelector, type Target } from './target.ts';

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
  /** The store has just checked the lock and noted the write, in the read that came before. */
  marked?: boolean;
}

export interface Current {
  stored?: Stored;
  marked: boolean;
}

/** The whole object as it stands before a write, from the cache where that can say. */
export async function current(call: Call, target: Target, track: boolean): Promise<Current> {
  call.run.seen.add(target.id);
  const declared = target.declared.find((each) => sourceFor(each, target.namespace));
  if (!declared) return { stored: await getLive(call, target), marked: false };
  const source = sourceFor(declared, target.namespace)!;
  const topics = track ? [topic(declared.view.id, nameTag(target.key))] : [];
  const answer = await readCache(call, declared, source, { find: { name: target.key }, topics, writing: target.mark });
  const from = { declared, source, answer };
  const found = await freshest(call, target, from);
  const live = found.stored ? !found.whole : hasSelector(declared);
  return {
    stored: live ? (await freshest(call, target, from, true)).stored : found.stored,
    // After a live read, time has passed since the lock was checked.
    marked: !live && call.run.ledger.object(target.id) === undefined,
  };
}

/** Sends a write, and keeps the books that let this key read it back. */
export async function send({ run, traceparent }: Call, target: Target, write: Write): Promise<Stored> {
  const { verb, type, subresource, body } = write;
  const { ledger } = run;
  const path = resourcePath(
    target.info,
    verb === 'create' ? { namespace: target.namespace } : { ...target, subresource },
  );
  if (isSecret(target.info)) run.redactor.learn(body);
  if (!write.marked) await run.locked((store, lock) => store.markWrite(lock, target.mark));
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

/** Decides whether a write can be skipped, and learns from its result when comparing values is not enough. */
export class Repeat {
  readonly #run: Run;
  readonly #target: Target;
  readonly #write: Omit<Write, 'verb'>;
  readonly #changesNothing: (stored: Stored) => boolean;

  constructor(run: Run, target: Target, write: Omit<Write, 'verb'>, changesNothing: (stored: Stored) => boolean) {
    this.#run = run;
    this.#target = target;
    this.#write = write;
    this.#changesNothing = changesNothing;
  }

  /** To the function a skipped write is a write, so its key must never again read behind the state that excused it. */
  needless(stored: Stored): boolean {
    if (!this.#repeats(stored)) return false;
    this.#run.ledger.skipped(this.#target.mark, stored.object.metadata.resourceVersion);
    return true;
  }

  #repeats(stored: Stored): boolean {
    if (this.#changesNothing(stored)) return true;
    const { before, renewed } = this.#run.settled;
    const key = this.#key();
    const known = renewed[key] ?? before[key];
    if (known === undefined || known !== touchedPart(this.#write.body, stored, this.#run.manager)) return false;
    renewed[key] = known;
    return true;
  }

  sent(result: Stored): Stored {
    const { type, body } = this.#write;
    // A pruned field is sent again, since its CRD may gain it. In an apply the server refuses such a field.
    if (type !== 'apply' && pruned(body, result.object)) return result;
    // Not even a digest of a Secret's data is stored.
    if (!isSecret(this.#target.info) && !this.#changesNothing(result)) {
      this.#run.settled.renewed[this.#key()] = touchedPart(body, result, this.#run.manager);
    }
    return result;
  }

  #key(): string {
    return digest([this.#target.id, this.#write]);
  }
}
