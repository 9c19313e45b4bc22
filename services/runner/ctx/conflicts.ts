import { pause } from '../../../lib/base/clock.ts';
import type { Propagation } from '../../../lib/function-host/ctx-options.ts';
import { ApiError, isApiError } from '../../../lib/kube/api-error.ts';
import { below, isApplyOf, union, valueAt, type FieldPath, type ManagedFields } from '../../../lib/kube/field-set.ts';
import { afterApply, mergePatchBetween } from '../../../lib/kube/patches.ts';
import { resourcePath } from '../../../lib/kube/paths.ts';
import type { ApiRequest, KubeObject } from '../../../lib/kube/types.ts';
import { extrasOf, handOver, nearness, partsOf } from '../../../lib/ownership/fields.ts';
import { whyNotReplaced, type Evidence } from '../../../lib/ownership/rule.ts';
import type { Address } from '../address.ts';
import { getLive } from '../consistency/live.ts';
import { readBeforeWrite } from '../consistency/read.ts';
import { CONTENT_TYPES } from '../consistency/write.ts';
import type { Call } from '../run.ts';
import { Outdated, primaryIsAsGiven } from './child-writes.ts';
import { applyingOf, makeWay, withManagedFields, type ApplyPlan } from './make-way.ts';
import { sendDelete } from './writes.ts';

/**
 * An apply was refused as invalid. Either the body is wrong, or it is sound and the stored object is in its way. Only the
 * API server knows a kind's rules, so it is asked, by dry runs, which of the two it is and what has to go.
 */

interface Refused {
  error: ApiError;
  before: Evidence;
  plan: ApplyPlan;
  recreate?: Propagation;
}

/** The most dry runs in the search for what must give way. */
const TRIALS = 64;
/** How long a run waits for an object to go that it is to make again. After that, the object's going wakes the key. */
const GOING_MS = [0, 50, 100, 200, 400, 800, 1600];

/** A Service's node ports are allocated before it is validated, and a clash among them draws a 500. */
export const isInvalid = (error: unknown): error is ApiError =>
  isApiError(error) && (error.code === 422 || (error.code === 500 && error.message.includes('duplicate nodePort')));

/** Gives the object with the way cleared for the apply, or nothing if it has been deleted. Else it throws. */
export async function overcome(call: Call, address: Address, refused: Refused): Promise<Evidence | undefined> {
  const { error, before, plan, recreate } = refused;
  const causes = error.details?.causes ?? [];
  if (causes.some(({ field }) => field === 'metadata.uid')) throw new Outdated(address);
  // A policy's denial is a 422 too, and a deletion must not be the way around it.
  if ((error.code === 422 && causes.length === 0) || error.message.includes('ValidatingAdmissionPolicy')) throw error;

  const { resourceVersion, ...metadata } = plan.body.metadata as Record<string, unknown>;
  const path = resourcePath(address.info, { namespace: address.namespace });
  const asNew = await dryRun(call, { method: 'POST', path, body: { ...plan.body, metadata } });
  // A port or an address may be taken only by the stored object itself.
  if (asNew?.code === 422 && !asNew.details?.causes?.every(({ message }) => message?.includes('already allocated'))) {
    // It names only the body's own faults.
    throw asNew;
  }
  const stored = await withManagedFields(call, address, before);
  const conflicts = plan.child ? await findConflicts(call, address, stored, refused) : undefined;
  if (conflicts) {
    await expectCurrentRun(call, error);
    return makeWay(call, address, stored, plan, conflicts);
  }
  if (!recreate || (asNew && asNew.reason !== 'AlreadyExists')) throw error;

  const obstacle = whyNotReplaced(call.run.scope.manifest, stored, plan);
  if (obstacle) throw new ApiError({ ...error.status, message: `${obstacle} ${error.message}` });
  await expectCurrentRun(call, error);
  await deleteForRecreation(call, address, stored, recreate);
  return undefined;
}

/** Nothing is given up for a spec that has already been replaced, or for a primary that is going. */
async function expectCurrentRun(call: Call, error: ApiError): Promise<void> {
  if (!call.run.scope.manifest.standalone && !(await primaryIsAsGiven(call))) throw error;
}

/** The refusal, or nothing if the write would be accepted. */
async function dryRun({ run, traceparent }: Call, request: ApiRequest): Promise<ApiError | undefined> {
  try {
    await run.request({ ...request, query: { dryRun: 'All', fieldManager: run.manager } }, traceparent);
    return undefined;
  } catch (error) {
    if (isInvalid(error) || (isApiError(error) && [400, 403, 409].includes(error.code))) return error;
    throw error;
  }
}

/** The fewest of the stored object's other fields without which the body is accepted, if there are such. */
async function findConflicts(
  call: Call,
  address: Address,
  { object, managedFields }: { object: KubeObject; managedFields: ManagedFields[] },
  { error, plan }: Refused,
): Promise<FieldPath[] | undefined> {
  const applying = await applyingOf(call, address, plan);
  const known = union(managedFields.map(({ fieldsV1 }) => fieldsV1));
  let trials = 0;
  const accepted = async (conflicts: FieldPath[]): Promise<boolean> => {
    if (++trials > TRIALS) return false;
    const entries = handOver(managedFields, applying, conflicts) ?? managedFields;
    const last = entries.find((entry) => isApplyOf(entry, plan.manager));
    const body = mergePatchBetween(
      object,
      afterApply(object, plan.body, { entries, last, keyed: false }) as KubeObject,
    );
    const headers = { 'content-type': CONTENT_TYPES.merge };
    return !(await dryRun(call, { method: 'PATCH', path: resourcePath(address.info, address), headers, body }));
  };

  // The refusal has some cause that these trials do not meet, so they can show nothing.
  if (await accepted([])) throw error;
  const { metadata, status, ...content } = object;
  const fields = error.details?.causes?.map(({ field = '' }) => field) ?? [];
  const near = (path: FieldPath): number => Math.max(0, ...fields.map((field) => nearness(path, field)));
  // The farthest first, since they are the first to be spared again.
  const extras = extrasOf(content, plan.body, known).sort((a, b) => near(a) - near(b));
  let going: FieldPath[] | undefined;
  for (const least of new Set(extras.map(near).reverse())) {
    const some = extras.filter((path) => near(path) >= least);
    if (!(await accepted(some))) continue;
    going = some;
    break;
  }
  if (!going) return undefined;

  // Each is spared if it can be. Of one that cannot, some parts may be.
  const untried = [...going];
  for (const path of untried) {
    const rest: FieldPath[] = going.filter((each) => each !== path);
    const parts = partsOf(valueAt(object, path), below(known, path)).map((step) => [...path, step]);
    if (rest.length > 0 && (await accepted(rest))) going = rest;
    else if (
      below(known, path) &&
      parts.length > 1 &&
      path.at(-1)!.startsWith('f:') &&
      (await accepted([...rest, ...parts]))
    ) {
      going = [...rest, ...parts];
      untried.push(...parts);
    }
  }
  return trials > TRIALS ? undefined : going;
}

async function deleteForRecreation(call: Call, address: Address, stored: Evidence, policy: Propagation): Promise<void> {
  const { run } = call;
  const { uid, deletionTimestamp } = stored.object.metadata;
  await readBeforeWrite(call, address, { track: true });
  if (!deletionTimestamp) {
    await sendDelete(call, address, stored, policy).catch((error: unknown) => {
      throw isApiError(error, 409) || isApiError(error, 404) ? new Outdated(address) : error;
    });
    run.count('recreated');
  }
  for (const waitMs of GOING_MS) {
    await pause(waitMs, undefined, run.scope.clock);
    if ((await getLive(call, address))?.object.metadata.uid !== uid) return;
  }
  const message = `${address.info.kind} ${address.key} is being deleted, and is made again when it is gone.`;
  throw new ApiError({ status: 'Failure', code: 409, reason: 'Terminating', message, details: { name: address.name } });
}
