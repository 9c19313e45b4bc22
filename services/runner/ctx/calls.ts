import { BadArgument, readArguments, type Arguments, type Subject } from '../../../lib/function-host/ctx-arguments.ts';
import type { CtxMethod } from '../../../lib/function-host/types.ts';
import { addressIn, installedKind, kindFor, type Address } from '../address.ts';
import { list } from '../consistency/list.ts';
import { get } from '../consistency/read.ts';
import { logRun, type Call } from '../run.ts';
import { apply } from './apply.ts';
import { remove } from './deletes.ts';
import { recordEvent } from './events.ts';
import { dependOn, limit } from './outside.ts';
import { podLogs } from './pod-logs.ts';
import { podAttach, podExec } from './pod-streams.ts';
import { prune } from './prune.ts';
import { request } from './request.ts';
import { setStatus } from './set-status.ts';
import { patchStatus, removeCondition, setCondition } from './status.ts';
import { endStep, forget, step } from './steps.ts';
import { token } from './token.ts';
import { create, patch } from './writes.ts';

/** Each `ctx` call of a function arrives here. */

/** For a verb that acts on one object. With `installedKind`, it gives nothing if an optional kind is not installed. */
function onObject<Args extends { subject: Subject }>(
  verb: (call: Call, address: Address, args: Args) => Promise<unknown>,
  findKind: typeof installedKind = kindFor,
) {
  return async (call: Call, args: Args): Promise<unknown> => {
    const kind = await findKind(call, args.subject.resource);
    return kind && verb(call, addressIn(call, kind, args.subject), args);
  };
}

type Verbs = { [Method in CtxMethod]: (call: Call, args: Arguments[Method]) => Promise<unknown> };

const verbs: Verbs = {
  get: onObject((call, address, { live }) => get(call, address, live), installedKind),
  async list(call, { resource, filter }) {
    const kind = await installedKind(call, resource);
    return kind ? list(call, kind, filter) : [];
  },
  apply: onObject(apply),
  create: onObject(create),
  patch: onObject(patch),
  delete: onObject(remove, installedKind),
  prune,
  podLogs: onObject(podLogs),
  podExec: onObject(podExec),
  podAttach: onObject(podAttach),
  patchStatus,
  setStatus,
  setCondition,
  removeCondition,
  recordEvent: async (call, event) => void (await recordEvent(call, event)),
  dependOn,
  limit,
  token,
  once: step,
  recall: step,
  forget,
  endStep,
  request,
};

export async function carryOut<Method extends CtxMethod>(
  call: Call,
  method: Method,
  args: unknown[],
): Promise<unknown> {
  try {
    if (method !== 'endStep') call.lock.check();
    return await verbs[method](call, readArguments(call.scope.manifest, method, args));
  } catch (error) {
    if (!(error instanceof BadArgument) || method !== 'recordEvent') throw error;
    // A mistake in a report must not hold a deletion up.
    return logRun(call, 'warn', { error: call.redactor.text(error.message) }, 'could not record an Event');
  }
}
