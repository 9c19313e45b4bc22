import { isRecord } from '../../../lib/base/json.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import { isSecret, resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeObject, Metadata, OwnerReference } from '../../../lib/kube/types.ts';
import { sourceFor } from '../../../lib/manifest/plan.ts';
import type { Stored } from '../../../lib/store/store.ts';
import { fieldsOfJsonPatch } from '../fights.ts';
import { sparedEvent } from '../pacing.ts';
import { CONDITIONAL_ATTEMPTS, holdBack, livePrimaryState, writeAsChild } from './child-writes.ts';
import { guardedPatch, replaced } from './guarded-patch.ts';
import { hasNameOf, referenceIn, referencesOf, referenceTo } from './ownership.ts';
import { Repeat } from '../consistency/skipped-writes.ts';
import type { Call, Run } from '../run.ts';
import { current, send, type Current } from '../consistency/write.ts';
import { watching, type Target } from '../address.ts';

/** An object as a function gives it. */
export interface Given {
  metadata: Partial<Metadata>;
  [field: string]: unknown;
}

export interface PatchOptions {
  type?: 'merge' | 'json' | 'strategic';
  subresource?: string;
}

function addressed({ info, namespace }: Target, object: Given): Given {
  const { apiVersion, kind } = info;
  return withData(info, { ...object, apiVersion, kind, metadata: { ...object.metadata, namespace } });
}

/** The server does not track who owns `stringData`, so a key dropped from it would stay for ever. */
function withData<T>(info: Target['info'], secret: T): T {
  if (!isSecret(info) || !isRecord(secret) || !isRecord(secret.stringData)) return secret;
  const { stringData, data, ...rest } = secret;
  const encoded = Object.entries(stringData).map(([key, value]) => {
    if (value !== null && typeof value !== 'string')
      throw new Error(`stringData[${JSON.stringify(key)}] must be a string.`);
    return [key, value && Buffer.from(value).toString('base64')];
  });
  return { ...rest, data: { ...(data as object), ...Object.fromEntries(encoded) } } as T;
}

function controlled({ object: primary }: Run, target: Target, child: Given): Given {
  const { kind, metadata } = primary;
  if (metadata.namespace && metadata.namespace !== target.namespace) {
    throw new Error(
      `${target.info.kind} ${target.key} cannot be owned by ${kind} ${metadata.namespace}/${metadata.name}: Kubernetes keeps a child in its owner's namespace. To write elsewhere, declare the kind in \`reads\`, and clean up in \`finalize\`.`,
    );
  }
  const others = referencesOf(child).filter(({ uid }) => uid !== metadata.uid);
  return { ...child, metadata: { ...child.metadata, ownerReferences: [...others, referenceTo(primary)] } };
}

/** A reference to an earlier object of the primary's name does not count: its successor takes the child over. */
async function refuseIfControlled(call: Call, target: Target, child: Stored | undefined): Promise<void> {
  const other = referencesOf(child?.object).find((each) => each.controller && !hasNameOf(call.run.object, each));
  if (!other) return;
  await current(call, target, { track: true });
  throw new Error(
    `${target.info.kind} ${target.key} is controlled by ${other.kind} "${other.name}", so it is left alone. Choose another name, or remove that owner reference.`,
  );
}

/**
 * Puts the primary in its predecessor's place, in one step, so that the child is never without an owner. An apply cannot
 * do that: it removes only its own manager's references, and a restore from backup writes under another manager.
 */
async function takeOver(call: Call, target: Target, body: Record<string, unknown>, child: Stored): Promise<Stored> {
  const primary = call.run.object;
  const ours = referenceIn(body, primary.metadata.uid);
  const references = referencesOf(child.object);
  const stale = (each: OwnerReference): boolean => each.uid !== ours?.uid && hasNameOf(primary, each);
  if (!ours || !references.some(stale)) return child;
  const ownerReferences = [...references.filter((each) => !hasNameOf(primary, each)), ours];
  return send(call, target, { verb: 'patch', type: 'merge', body: { metadata: { ownerReferences } }, onlyAt: child });
}

export async function apply(call: Call, target: Target, object: Given): Promise<KubeObject> {
  const { run } = call;
  const owned = target.declared.some(({ role }) => role === 'owns');
  const wanted = owned ? controlled(run, target, addressed(target, object)) : addressed(target, object);
  const unseen = !run.seen.has(target.id);
  // A child wakes its owner anyway. Anything else that was applied is followed by name, so that drift is repaired.
  const found = await current(call, target, { track: !owned });
  return writeAsChild(
    call,
    target,
    { verb: 'apply', body: wanted, found },
    async (body, { stored, marked }, onlyAt) => {
      if (owned) await refuseIfControlled(call, target, stored);
      const before = stored && (await takeOver(call, target, body, stored));
      const repeat = new Repeat(run, target, { type: 'apply', body });
      if (before && repeat.needless(before)) return before.object;
      const write = { body, fields: body, before, onlyAt: onlyAt && before, marked: marked && before === stored };
      const result = repeat.sent(await send(call, target, { verb: 'apply', type: 'apply', ...write }));
      if (owned && unseen && !run.seen.has(target.mark)) spare(run, target, result.object.metadata.resourceVersion);
      return result.object;
    },
  );
}

/** The run has seen nothing that this write outdates, so the write's own event is no reason to run again. */
function spare(run: Run, target: Target, resourceVersion: string): void {
  run.spared.push([target.mark, sparedEvent(resourceVersion, target.key)]);
  for (const declared of target.declared) {
    const source = declared.role === 'owns' && sourceFor(declared, target.namespace);
    // If this fails or the event comes first, the key takes a turn, and finds that it has nothing to do.
    if (source) run.scope.store.spare(run.lock, source.id, resourceVersion).catch(() => {});
  }
}

export function create(call: Call, target: Target, object: Given): Promise<KubeObject> {
  const child = { verb: 'create', body: addressed(target, object), found: { marked: false } } as const;
  return writeAsChild(call, target, child, async (body) => {
    // Each object with a generated name is another, so there is nothing to fight over.
    const fields = object.metadata.name ? {} : undefined;
    return (await send(call, target, { verb: 'create', body, fields })).object;
  });
}

async function jsonPatch(
  call: Call,
  target: Target,
  uid: string | undefined,
  operations: unknown[],
  subresource: string | undefined,
): Promise<KubeObject> {
  const whole = !subresource || subresource === 'status';
  const { stored: before, marked } = whole ? await current(call, target) : { marked: false };
  const fields = fieldsOfJsonPatch(operations);
  const references = isRecord(fields.metadata) ? fields.metadata.ownerReferences : undefined;
  const added = operations.filter((each) => isRecord(each) && each.path === '/metadata/ownerReferences/-');
  // Operations can depend on each other, so a patch that names the primary as an owner goes whole or not at all.
  const adopts = JSON.stringify([references, added]).includes(call.run.object.metadata.uid);
  if (adopts && before && (await livePrimaryState(call)) !== 'alive') {
    holdBack(call, 'patch', target);
    return before.object;
  }
  const body = [...(uid ? [{ op: 'test', path: '/metadata/uid', value: uid }] : []), ...operations];
  const write = { subresource, body, before, fields: before && fields, marked: marked && !adopts };
  return (await send(call, target, { verb: 'patch', type: 'json', ...write })).object;
}

/**
 * The state that excuses a patch must wake the key when it changes, as the cache may be behind already. Where `changed`
 * could filter that event out, only the API server's word will do.
 */
function excuse(call: Call, target: Target, stored: Stored): Promise<Current> {
  const primary = stored.object.metadata.uid === call.run.object.metadata.uid;
  const filtered = !primary && watching(target)?.declaration.changed !== undefined;
  return current(call, target, { track: true, live: filtered && call.run.ledger.object(target.id) !== stored });
}

/** The object as it stands before a merge or strategic patch. */
async function beforePatch(call: Call, target: Target, repeat: Repeat): Promise<Current> {
  const found = await current(call, target);
  return found.stored && repeat.changesNothing(found.stored) ? excuse(call, target, found.stored) : found;
}

export async function patch(
  call: Call,
  target: Target,
  uid: string | undefined,
  change: unknown,
  { type = 'merge', subresource }: PatchOptions,
): Promise<KubeObject> {
  if (type === 'json') {
    if (!Array.isArray(change)) throw new Error("A patch of type 'json' is an array of operations.");
    return jsonPatch(call, target, uid, change, subresource);
  }
  if (!isRecord(change))
    throw new Error(`A ${type} patch is an object. For an array of operations, give { type: 'json' }.`);
  const wanted = withData(target.info, change);
  const repeatOf = (body: Record<string, unknown>): Repeat => new Repeat(call.run, target, { type, subresource, body });

  if (subresource) {
    const request = { method: 'GET', path: resourcePath(target.info, { ...target, subresource }) };
    const known = subresource === 'status' ? (await beforePatch(call, target, repeatOf(wanted))).stored : undefined;
    const stored = known ?? { object: await call.run.request<KubeObject>(request, call.traceparent) };
    const guard = { uid: uid ?? stored.object.metadata.uid, stored, type, subresource };
    return (await guardedPatch(call, target, guard, () => wanted)).object;
  }

  const child = { verb: 'patch', body: wanted, found: await beforePatch(call, target, repeatOf(wanted)) } as const;
  return writeAsChild(call, target, child, async (fields, { stored: before, marked }, onlyAt) => {
    const repeat = repeatOf(fields);
    if (before && (!uid || uid === before.object.metadata.uid) && repeat.needless(before)) return before.object;
    const body = uid ? { ...fields, metadata: { ...(fields.metadata as object), uid } } : fields;
    try {
      return repeat.sent(await send(call, target, { verb: 'patch', type, body, fields, before, onlyAt, marked }))
        .object;
    } catch (error) {
      const otherUid = isApiError(error, 422) && error.details?.causes?.some(({ field }) => field === 'metadata.uid');
      throw otherUid ? replaced(target, error) : error;
    }
  });
}

export async function remove(call: Call, target: Target, uid: string | undefined): Promise<void> {
  const declared = watching(target);
  call.run.children.remove(target.id);
  let found = await current(call, target, { track: true });
  // An object that `where` leaves out wakes nobody when the cache learns of it.
  if (!found.stored && declared?.declaration.where) found = await current(call, target, { live: true });
  for (let attempt = 1; ; attempt++) {
    const { stored: before, marked } = found;
    const known = before?.object.metadata;
    const same = known && (!uid || uid === known.uid) ? known : undefined;
    // With a UID, the function may have seen an object that the cache has not.
    if (known ? same?.deletionTimestamp : !uid) return;
    // A second DELETE replaces the propagation policy of a deletion that is under way, and would doom its orphans.
    const resourceVersion = attempt <= CONDITIONAL_ATTEMPTS ? same?.resourceVersion : undefined;
    const body = { propagationPolicy: 'Background', preconditions: { uid, resourceVersion } };
    try {
      await send(call, target, { verb: 'delete', body, fields: {}, before, marked });
      return call.run.ledger.echo(`-${uid ?? known?.uid}`);
    } catch (error) {
      if (isApiError(error, 404) || (isApiError(error, 409) && uid && !resourceVersion)) return;
      if (!isApiError(error, 409) || !resourceVersion) throw error;
      found = await current(call, target, { live: true });
    }
  }
}
