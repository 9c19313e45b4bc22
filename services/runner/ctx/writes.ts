import { isRecord } from '../../../lib/base/json.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import { isSecret, resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeObject, Metadata, OwnerReference } from '../../../lib/kube/types.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';
import { watching, type Address } from '../address.ts';
import { readBeforeWrite, type Current } from '../consistency/read.ts';
import type { Wanted } from '../consistency/skipped-writes.ts';
import { write } from '../consistency/write.ts';
import { fieldsOfJsonPatch } from '../fights.ts';
import type { Call, Run } from '../run.ts';
import { CONDITIONAL_ATTEMPTS, holdBack, livePrimaryState, writeAsChild } from './child-writes.ts';
import { guardedPatch, notFound, replaced } from './guarded-patch.ts';
import { hasNameOf, referenceIn, referencesOf, referenceTo, sparingCollector } from './ownership.ts';

/** `ctx.apply`, `create`, `patch` and `delete`. */

/** An object as a function gives it. */
export interface Given {
  metadata: Partial<Metadata>;
  [field: string]: unknown;
}

export interface ApplyOptions {
  /** Whether to set the controller reference. Default: for an apply of a kind in `owns`. */
  owner?: boolean;
  /** The whole name of the field manager, if it is not the function's usual one. */
  manager?: string;
}

export interface PatchOptions {
  type?: 'merge' | 'json' | 'strategic';
  subresource?: string;
}

function addressed({ info, namespace }: Address, object: Given): Given {
  const { apiVersion, kind } = info;
  return withData(info, { ...object, apiVersion, kind, metadata: { ...object.metadata, namespace } });
}

/** The server does not track who owns `stringData`, so a key dropped from it would stay for ever. */
function withData<T>(info: Address['info'], secret: T): T {
  if (!isSecret(info) || !isRecord(secret) || !isRecord(secret.stringData)) return secret;
  const { stringData, data, ...rest } = secret;
  const encoded = Object.entries(stringData).map(([key, value]) => {
    if (value !== null && typeof value !== 'string')
      throw new Error(`stringData[${JSON.stringify(key)}] must be a string.`);
    return [key, value && Buffer.from(value).toString('base64')];
  });
  return { ...rest, data: { ...(data as object), ...Object.fromEntries(encoded) } } as T;
}

function controlled({ object: primary }: Run, address: Address, child: Given): Given {
  const { kind, metadata } = primary;
  if (metadata.namespace && metadata.namespace !== address.namespace) {
    throw new Error(
      `${address.info.kind} ${address.key} cannot be owned by ${kind} ${metadata.namespace}/${metadata.name}: Kubernetes keeps a child in its owner's namespace. To write elsewhere, declare the kind in \`reads\`, and clean up in \`finalize\`.`,
    );
  }
  const others = referencesOf(child).filter(({ uid }) => uid !== metadata.uid);
  return { ...child, metadata: { ...child.metadata, ownerReferences: [...others, referenceTo(primary)] } };
}

/** A reference to an earlier object of the primary's name does not count: its successor takes the child over. */
async function refuseIfControlled(call: Call, address: Address, child: Stored | undefined): Promise<void> {
  const other = referencesOf(child?.object).find((each) => each.controller && !hasNameOf(call.run.object, each));
  if (!other) return;
  await readBeforeWrite(call, address, { track: true });
  throw new Error(
    `${address.info.kind} ${address.key} is controlled by ${other.kind} "${other.name}", so it is left alone. Choose another name, or remove that owner reference.`,
  );
}

/**
 * Puts the primary in its predecessor's place, in one step, so that the child is never without an owner. An apply cannot
 * do that: it removes only its own manager's references, and a restore from backup writes under another manager.
 */
async function takeOver(call: Call, address: Address, body: Record<string, unknown>, child: Stored): Promise<Stored> {
  const primary = call.run.object;
  const ours = referenceIn(body, primary.metadata.uid);
  const references = referencesOf(child.object);
  const stale = (each: OwnerReference): boolean => each.uid !== ours?.uid && hasNameOf(primary, each);
  if (!ours || !references.some(stale)) return child;
  const ownerReferences = [...references.filter((each) => !hasNameOf(primary, each)), ours];
  return write(call, address, { verb: 'patch', type: 'merge', body: { metadata: { ownerReferences } }, onlyAt: child });
}

function isPrimary({ object }: Run, { info, name, namespace }: Address): boolean {
  return hasNameOf(object, { ...info, name }) && namespace === object.metadata.namespace;
}

const inOwns = ({ declared }: Address): boolean => declared.some(({ role }) => role === 'owns');

export function apply(call: Call, address: Address, object: Given, options: ApplyOptions): Promise<KubeObject> {
  return call.run.applied.note(address.groupKind, address.key, () => sendApply(call, address, object, options));
}

async function sendApply(call: Call, address: Address, object: Given, options: ApplyOptions): Promise<KubeObject> {
  const { run } = call;
  const { owner: owned = inOwns(address), manager } = options;
  const wakesOwner = owned && inOwns(address);
  const wanted = owned ? controlled(run, address, addressed(address, object)) : addressed(address, object);
  const unread = !run.ownEvents.hasRead(address.id);
  // A child wakes its owner anyway. Anything else that was applied is followed by name, so that drift is repaired.
  const found = await readBeforeWrite(call, address, { track: !wakesOwner });
  return writeAsChild(
    call,
    address,
    { verb: 'apply', body: wanted, found },
    async (body, { stored, announced }, onlyAt) => {
      if (owned) await refuseIfControlled(call, address, stored);
      const before = stored && (await takeOver(call, address, body, stored));
      // Without its UID, an apply to the primary would bring it back after a deletion.
      const uid = isPrimary(run, address) ? run.object.metadata.uid : undefined;
      try {
        const { object } = await write(call, address, {
          ...{
            verb: 'apply',
            type: 'apply',
            fields: body,
            wanted: { type: 'apply', body, ...(manager && { manager }) },
            before,
          },
          body: uid ? { ...body, metadata: { uid, ...(body.metadata as object) } } : body,
          onlyAt: onlyAt && before,
          announced: announced && before === stored,
          unread: wakesOwner && unread,
        });
        return object;
      } catch (error) {
        const refused = isApiError(error, 409) || isApiError(error, 422);
        if (!uid || !refused || (await livePrimaryState(call, { again: true })) !== 'gone') throw error;
        holdBack(call, 'apply', address);
        return run.object;
      }
    },
  );
}

/** `apply` makes a child of a kind in `owns`, and `create` does not. That is easy to miss, and leaves objects behind. */
function warnOfNoOwner({ scope, log }: Run, { groupKind, info }: Address): void {
  if (scope.warnedOfNoOwner.has(groupKind)) return;
  scope.warnedOfNoOwner.add(groupKind);
  log.warn(
    `ctx.create made a ${info.kind} with no owner, so it wakes no key and is not deleted with its primary. Give { owner: true }, or { owner: false } if that is meant`,
  );
}

export async function create(
  call: Call,
  address: Address,
  object: Given,
  { owner }: ApplyOptions,
): Promise<KubeObject> {
  const given = addressed(address, object);
  if (owner === undefined && inOwns(address) && referencesOf(given).length === 0) warnOfNoOwner(call.run, address);
  const wanted = owner ? controlled(call.run, address, given) : given;
  const child = { verb: 'create', body: wanted, found: { announced: false } } as const;
  return writeAsChild(call, address, child, async (body) => {
    // Each object with a generated name is another, so there is nothing to fight over.
    const fields = object.metadata.name ? {} : undefined;
    return (await write(call, address, { verb: 'create', body, fields })).object;
  });
}

const NEED_VALUE = new Set<unknown>(['add', 'replace', 'test']);

async function jsonPatch(
  call: Call,
  address: Address,
  uid: string | undefined,
  operations: unknown[],
  subresource: string | undefined,
): Promise<KubeObject> {
  const empty = operations.findIndex((each) => isRecord(each) && NEED_VALUE.has(each.op) && !('value' in each));
  // The server takes a missing value for null, which would erase what is there.
  if (empty >= 0) throw new Error(`ctx.patch: [${empty}].value is undefined. Give a value, or use the op 'remove'.`);
  const whole = !subresource || subresource === 'status';
  const { stored: before, announced } = whole ? await readBeforeWrite(call, address) : { announced: false };
  const fields = fieldsOfJsonPatch(operations);
  const references = isRecord(fields.metadata) ? fields.metadata.ownerReferences : undefined;
  const added = operations.filter((each) => isRecord(each) && each.path === '/metadata/ownerReferences/-');
  // Operations can depend on each other, so a patch that names the primary as an owner goes whole or not at all.
  const adopts = JSON.stringify([references, added]).includes(call.run.object.metadata.uid);
  if (adopts && (await livePrimaryState(call)) !== 'alive') {
    const stored = before ?? (await readBeforeWrite(call, address, { live: true })).stored;
    holdBack(call, 'patch', address);
    if (stored) return stored.object;
    throw notFound(address);
  }
  const body = [...(uid ? [{ op: 'test', path: '/metadata/uid', value: uid }] : []), ...operations];
  const patch = { subresource, body, before, fields: before && fields, announced: announced && !adopts };
  return (await write(call, address, { verb: 'patch', type: 'json', ...patch })).object;
}

/**
 * The state that excuses a patch must wake the key when it changes, as the cache may be behind already. Where `changed`
 * could filter that event out, only the API server's word will do.
 */
function excuse(call: Call, address: Address, stored: Stored): Promise<Current> {
  const primary = stored.object.metadata.uid === call.run.object.metadata.uid;
  const filtered = !primary && watching(address)?.declaration.changed !== undefined;
  return readBeforeWrite(call, address, {
    track: true,
    live: filtered && call.run.known.object(address.id) !== stored,
  });
}

/** The object as it stands before a merge or strategic patch. */
async function beforePatch(call: Call, address: Address, wanted: Wanted): Promise<Current> {
  const found = await readBeforeWrite(call, address);
  const { stored } = found;
  return stored && call.run.skippedWrites.changesNothing(address.id, wanted, stored)
    ? excuse(call, address, stored)
    : found;
}

export async function patch(
  call: Call,
  address: Address,
  copy: Given['metadata'],
  change: unknown,
  { type = 'merge', subresource }: PatchOptions,
): Promise<KubeObject> {
  const { uid } = copy;
  if (type === 'json') {
    if (!Array.isArray(change)) throw new Error("A patch of type 'json' is an array of operations.");
    return jsonPatch(call, address, uid, change, subresource);
  }
  if (!isRecord(change))
    throw new Error(`A ${type} patch is an object. For an array of operations, give { type: 'json' }.`);
  // `data: null` empties a Secret before its `stringData` is added, which one merged `data` cannot say.
  const wanted = { type, subresource, body: change.data === null ? change : withData(address.info, change) };

  if (subresource) {
    const request = { method: 'GET', path: resourcePath(address.info, { ...address, subresource }) };
    const known = subresource === 'status' ? (await beforePatch(call, address, wanted)).stored : undefined;
    const stored = known ?? { object: await call.run.request<KubeObject>(request, call.traceparent) };
    const guard = { uid: uid ?? stored.object.metadata.uid, stored, type, subresource };
    return (await guardedPatch(call, address, guard, () => wanted.body)).object;
  }

  const { finalizers, resourceVersion } = isRecord(change.metadata) ? change.metadata : ({} as Partial<Metadata>);
  const replacesFinalizers = finalizers === null || (finalizers !== undefined && type === 'merge');
  let found = await beforePatch(call, address, wanted);
  // A version that the function names replaces our own guard, so the list must be mended from that very version.
  const unseen = !found.stored || (resourceVersion && resourceVersion !== found.stored.object.metadata.resourceVersion);
  if (replacesFinalizers && unseen) found = await readBeforeWrite(call, address, { live: true });
  const child = { verb: 'patch', body: wanted.body, found } as const;
  return writeAsChild(call, address, child, async (given, { stored: before, announced }, onlyAt) => {
    if (replacesFinalizers && before && !onlyAt) {
      const guard = { uid: uid ?? before.object.metadata.uid, stored: before, type, fields: given };
      return (await guardedPatch(call, address, guard, (object) => sparingCollector(given, type, copy, object))).object;
    }
    const fields = replacesFinalizers && before ? sparingCollector(given, type, copy, before.object) : given;
    // Another object of the same name must not excuse the write.
    const other = uid && before && uid !== before.object.metadata.uid;
    const body = uid ? { ...fields, metadata: { ...(fields.metadata as object), uid } } : fields;
    try {
      const patch = {
        type,
        body,
        fields,
        before,
        onlyAt,
        announced,
        wanted: other ? undefined : { type, body: fields },
      };
      return (await write(call, address, { verb: 'patch', ...patch })).object;
    } catch (error) {
      const otherUid = isApiError(error, 422) && error.details?.causes?.some(({ field }) => field === 'metadata.uid');
      throw otherUid ? replaced(address, error) : error;
    }
  });
}

export async function remove(call: Call, address: Address, uid: string | undefined): Promise<void> {
  const declared = watching(address);
  call.run.children.remove(address.id);
  let found = await readBeforeWrite(call, address, { track: true });
  // An object that `where` leaves out wakes nobody when the cache learns of it.
  const unwatched = !found.stored && declared?.declaration.where;
  // With a UID, the function may have seen an object that the cache has not.
  const unseen = uid && uid !== found.stored?.object.metadata.uid;
  if (unwatched || unseen) found = await readBeforeWrite(call, address, { live: true });
  for (let attempt = 1; ; attempt++) {
    const { stored: before, announced } = found;
    const known = before?.object.metadata;
    const same = known && (!uid || uid === known.uid) ? known : undefined;
    if (!same || same.deletionTimestamp) return;
    // A second DELETE replaces the propagation policy of a deletion that is under way, and would doom its orphans.
    const resourceVersion = attempt <= CONDITIONAL_ATTEMPTS ? same.resourceVersion : undefined;
    const body = { propagationPolicy: 'Background', preconditions: { uid, resourceVersion } };
    try {
      await write(call, address, { verb: 'delete', body, fields: {}, before, announced });
      return call.run.ownEvents.made(`-${same.uid}`);
    } catch (error) {
      if (isApiError(error, 404) || (isApiError(error, 409) && uid && !resourceVersion)) return;
      if (!isApiError(error, 409) || !resourceVersion) throw error;
      found = await readBeforeWrite(call, address, { live: true });
    }
  }
}
