import { isRecord } from '../../../lib/base/json.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import { groupOf, isSecret, resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeObject, Metadata, OwnerReference } from '../../../lib/kube/types.ts';
import { sourceFor } from '../../../lib/manifest/plan.ts';
import { sparedEvent } from '../pacing.ts';
import { guardedPatch, replaced } from './guarded.ts';
import { applyChangesNothing, mergeChangesNothing } from './no-change.ts';
import type { Call, Run } from './run.ts';
import { current, Repeat, send } from './send.ts';
import type { Target } from './target.ts';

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
  const { apiVersion, kind, metadata } = primary;
  if (metadata.namespace && metadata.namespace !== target.namespace) {
    throw new Error(
      `${target.info.kind} ${target.key} cannot be owned by ${kind} ${metadata.namespace}/${metadata.name}: Kubernetes keeps a child in its owner's namespace. To write elsewhere, declare the kind in \`reads\`, and clean up in \`finalize\`.`,
    );
  }
  const owner = {
    apiVersion,
    kind,
    name: metadata.name,
    uid: metadata.uid,
    controller: true,
    blockOwnerDeletion: true,
  };
  const others = child.metadata.ownerReferences?.filter(({ uid }) => uid !== owner.uid) ?? [];
  return { ...child, metadata: { ...child.metadata, ownerReferences: [...others, owner] } };
}

/** A reference to an earlier object of the primary's name does not count: its successor takes the child over. */
function rival({ object: primary }: Run, child: KubeObject): OwnerReference | undefined {
  return child.metadata.ownerReferences?.find(({ controller, apiVersion, kind, name }) => {
    const ours =
      kind === primary.kind && name === primary.metadata.name && groupOf(apiVersion) === groupOf(primary.apiVersion);
    return controller && !ours;
  });
}

export async function apply(call: Call, target: Target, object: Given): Promise<KubeObject> {
  const { run } = call;
  const owned = target.declared.some(({ role }) => role === 'owns');
  const body = owned ? controlled(run, target, addressed(target, object)) : addressed(target, object);
  const unseen = !run.seen.has(target.id);
  // A child wakes its owner anyway. Anything else that was applied is followed by name, so that drift is repaired.
  const { stored, marked } = await current(call, target, !owned);
  const other = owned && stored && rival(run, stored.object);
  if (other) {
    await current(call, target, true);
    throw new Error(
      `${target.info.kind} ${target.key} is controlled by ${other.kind} "${other.name}", so it is left alone. Choose another name, or remove that owner reference.`,
    );
  }
  const repeat = new Repeat(run, target, { type: 'apply', body }, (state) =>
    applyChangesNothing(body, state, run.manager),
  );
  if (stored && repeat.needless(stored)) return stored.object;
  const result = repeat.sent(await send(call, target, { verb: 'apply', type: 'apply', body, marked }));
  if (owned && unseen && !run.seen.has(target.mark)) spare(run, target, result.object.metadata.resourceVersion);
  return result.object;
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

export async function create(call: Call, target: Target, object: Given): Promise<KubeObject> {
  return (await send(call, target, { verb: 'create', body: addressed(target, object) })).object;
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
    const body = [...(uid ? [{ op: 'test', path: '/metadata/uid', value: uid }] : []), ...(change as unknown[])];
    return (await send(call, target, { verb: 'patch', type, subresource, body })).object;
  }
  if (!isRecord(change))
    throw new Error(`A ${type} patch is an object. For an array of operations, give { type: 'json' }.`);
  const wanted = withData(target.info, change);

  if (subresource) {
    const request = { method: 'GET', path: resourcePath(target.info, { ...target, subresource }) };
    const known = subresource === 'status' ? (await current(call, target, false)).stored : undefined;
    const stored = known ?? { object: await call.run.request<KubeObject>(request, call.traceparent) };
    const guard = { uid: uid ?? stored.object.metadata.uid, stored, type, subresource };
    return (await guardedPatch(call, target, guard, () => wanted)).object;
  }

  const { stored, marked } = await current(call, target, false);
  const repeat = new Repeat(call.run, target, { type, body: wanted }, ({ object }) =>
    mergeChangesNothing(wanted, object),
  );
  if (stored && (!uid || uid === stored.object.metadata.uid) && repeat.needless(stored)) return stored.object;
  const body = uid ? { ...wanted, metadata: { ...(wanted.metadata as object), uid } } : wanted;
  try {
    return repeat.sent(await send(call, target, { verb: 'patch', type, body, marked })).object;
  } catch (error) {
    const otherUid = isApiError(error, 422) && error.details?.causes?.some(({ field }) => field === 'metadata.uid');
    throw otherUid ? replaced(target, error) : error;
  }
}

export async function remove(call: Call, target: Target, uid: string | undefined): Promise<void> {
  const { stored, marked } = await current(call, target, true);
  const known = stored?.object.metadata;
  // With a UID, the function may have seen an object that the cache has not.
  if (known ? known.deletionTimestamp && (!uid || uid === known.uid) : !uid) return;
  const body = { propagationPolicy: 'Background', preconditions: uid ? { uid } : undefined };
  try {
    await send(call, target, { verb: 'delete', body, marked });
    call.run.ledger.echo(`-${uid ?? known?.uid}`);
  } catch (error) {
    if (!isApiError(error, 404) && !(uid && isApiError(error, 409))) throw error;
  }
}
