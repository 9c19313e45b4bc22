import type { Arguments } from '../../../lib/function-host/ctx-arguments.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import { resourcePath } from '../../../lib/kube/paths.ts';
import { getIfPresent } from '../../../lib/kube/requests.ts';
import type { KubeObject } from '../../../lib/kube/types.ts';
import { childBody } from '../../../lib/manifest/children.ts';
import { withTrace, type Applying } from '../../../lib/ownership/fields.ts';
import { hasNameOf, markOf, referenceIn } from '../../../lib/ownership/links.ts';
import { ownerIn, refusalOf, standingOf, type Evidence } from '../../../lib/ownership/rule.ts';
import { addressed, inOwns, kindFor, type Address } from '../address.ts';
import { followOwnership, readBeforeWrite } from '../consistency/read.ts';
import { write, type Write } from '../consistency/write.ts';
import type { Call } from '../run.ts';
import { holdBack, writeAsChild } from './child-writes.ts';
import { isInvalid } from './conflicts.ts';
import { makeWay } from './make-way.ts';
import { overcome } from './overcome.ts';
import { livePrimary } from './primary.ts';

/**
 * `ctx.apply`. For a child:
 *
 *     is it ours? ─▶ may the primary have it? ─▶ make way ─▶ apply ─422─▶ what conflicts gives way, or it is made again
 *
 * A new child and a child that is already as wanted pass straight through, at one request and at none.
 */

type ApplyOptions = Arguments['apply']['options'];

/** How often a key looks again where no event would tell it: a selector hides the object, or another primary has to go. */
const UNWATCHED_MS = 10_000;

/** For this long after a primary was made again, to wait for the garbage collector is no failure. */
const COLLECTOR_MS = 60_000;

export async function apply(
  call: Call,
  address: Address,
  { object, options }: Arguments['apply'],
): Promise<KubeObject> {
  const { primary, scope, journal } = call;
  const entry = journal.applying(address);
  const { manager, keep, recreate } = options;
  const named = hasNameOf(primary.object, { ...address.info, name: address.name });
  const toPrimary = named && address.namespace === primary.object.metadata.namespace;
  const owned = options.owner ?? (inOwns(address) && !toPrimary);
  const wakesOwner = owned && inOwns(address);
  const given = addressed(address, object);
  const wanted = owned ? childBody(scope.manifest, primary.object, given, keep ?? false) : given;
  // A controller reference that the function has written out makes a child all the same.
  const child = owned || referenceIn(wanted, call.primary.object.metadata.uid)?.controller === true;
  const unread = wakesOwner && !journal.lookedUp.has(address.id);
  // A child wakes its owner anyway. Anything else that was applied is followed by name, so that drift is repaired.
  const likelyNew = child && primary.children.absent(address.id) !== 'lost';
  const found = await readBeforeWrite(call, address, { track: !wakesOwner, likelyNew });
  let adopting = false;
  const vet = (seen: Evidence | undefined) => {
    adopting = seen !== undefined && standingOf(primary.owner, seen) !== 'child';
    return adopting ? expectOurs(call, address, options) : seen;
  };

  const change = { verb: 'apply', body: wanted, stored: found, vet: child ? vet : undefined } as const;
  const applied = await writeAsChild(call, address, change, async (allowed, stored, conditional) => {
    const name = manager ?? scope.manager;
    const body = child ? withTrace(allowed, stored, name) : allowed;
    const plan = { body, manager: name, child, fn: scope.manifest, apiVersion: address.info.apiVersion };
    const send = async ({ body, before }: { body: Applying['body']; before?: Evidence }): Promise<KubeObject> => {
      // Without its UID, an apply would bring an object back after a deletion.
      const uid = toPrimary ? primary.uid : child || conditional ? before?.object.metadata.uid : undefined;
      const guards = { uid, onlyAt: conditional ? before : undefined, onlyIfAbsent: child && !before };
      const request: Write = { type: 'apply', body, manager, fields: body, before, skippable: true, unread, ...guards };
      return (await write(call, address, request)).object;
    };
    const before = stored && (await makeWay(call, address, stored, plan));
    try {
      const result = await send({ body, before }).catch(async (error: unknown) => {
        if (!before || !isInvalid(error) || toPrimary || !(child || recreate)) throw error;
        return send(await overcome(call, address, { error, before }, plan, recreate));
      });
      if (adopting && stored) scope.telemetry.childHandled(scope.manifest.name, 'adopted');
      return result;
    } catch (error) {
      const refused = isApiError(error, 409) || isApiError(error, 422);
      if (!toPrimary || !refused || (await livePrimary(call))?.metadata.uid === primary.uid) throw error;
      holdBack(call, 'apply', address);
      return call.primary.object;
    }
  });
  entry.version = applied.metadata.resourceVersion;
  return applied;
}

/** Judges an object that is not yet the primary's child, as the API server has it now. Throws `NotOwned`. */
async function expectOurs(call: Call, address: Address, options: ApplyOptions): Promise<Evidence | undefined> {
  // The key starts to depend on the object before it is judged, so that no change in between is missed.
  const watched = await followOwnership(call, address);
  const stored = await readBeforeWrite(call, address, { live: true });
  if (!stored || !refusalOf(call.primary.owner, stored, options)) return stored;
  // All that may be in the way is that the object's mark names another primary.
  const offered = !refusalOf(call.primary.owner, stored, { ...options, abandoned: true });
  const abandoned = offered && (await isAbandoned(call, stored.object));
  const refusal = refusalOf(call.primary.owner, stored, { ...options, abandoned });
  if (!refusal) return stored;
  if (offered || !watched(stored.object)) call.dependencies.recheckIn(UNWATCHED_MS);
  const ageMs = call.scope.clock.now() - Date.parse(String(call.primary.object.metadata.creationTimestamp));
  if (standingOf(call.primary.owner, stored) === 'predecessor' && ageMs < COLLECTOR_MS)
    call.primary.awaitsCollector = true;
  call.scope.telemetry.childHandled(call.scope.manifest.name, 'refused');
  throw refusal;
}

/** Whether the primary that the object's mark names is gone. Only one of this function's own kind can be looked up. */
async function isAbandoned(call: Call, object: KubeObject): Promise<boolean> {
  const owner = ownerIn(markOf(object)!);
  const { info, groupKind } = await kindFor(call, call.scope.manifest.for);
  if (owner.groupKind !== groupKind) return false;
  try {
    return !(await getIfPresent(call, resourcePath(info, owner)));
  } catch (error) {
    if (isApiError(error, 403)) return false;
    throw error;
  }
}
