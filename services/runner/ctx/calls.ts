import { isRecord } from '../../../lib/base/json.ts';
import type { ResourceRef } from '../../../lib/kube/types.ts';
import { CTX_OPTIONS, readApplyOptions, readPropagation } from '../../../lib/function-host/ctx-options.ts';
import { whyNotStandalone } from '../../../lib/function-host/standalone.ts';
import { parseRate } from '../../../lib/manifest/rate.ts';
import { isManagerName, MANAGER_BYTES } from '../../../lib/manifest/validate-take-over.ts';
import { installedKind, kindFor, addressIn, type DeclaredKind, type Address } from '../address.ts';
import type { ListFilter } from '../consistency/list.ts';
import { CONTENT_TYPES } from '../consistency/write.ts';
import type { CtxMethod } from '../../../lib/function-host/types.ts';
import type { Call } from '../run.ts';
import { apply } from './apply.ts';
import type { Given } from './bodies.ts';
import { recordEvent } from './events.ts';
import { dependOn, limit, MAX_TOPIC_CHARS } from './outside.ts';
import { podExec, podLogs } from './pods.ts';
import { prune } from './prune.ts';
import { get, list } from './reads.ts';
import { patchStatus, removeCondition, setCondition } from './status.ts';
import { truncated } from './truncated.ts';
import { create, patch, remove, type PatchOptions } from './writes.ts';

/** Each `ctx` call of a function arrives here. Its arguments are checked here, since a .js function has no types. */

const LISTED_REQUEST_BYTES = 500;
const POD = { apiVersion: 'v1', kind: 'Pod' };
const MAX_LIMIT_NAME_CHARS = 200;

class BadArgument extends Error {}

function record(value: unknown, what: string, known?: string[]): Record<string, unknown> {
  if (!isRecord(value)) throw new BadArgument(`${what} must be an object`);
  const stray = known && Object.keys(value).find((key) => !known.includes(key));
  if (stray !== undefined)
    throw new BadArgument(`${what} has no ${JSON.stringify(stray)}; it takes ${known?.join(', ') || 'none'}`);
  return value;
}

function text(value: unknown, what: string): string {
  if (typeof value !== 'string' || value === '') throw new BadArgument(`${what} must be a string, and not empty`);
  return value;
}

const optionalText = (value: unknown, what: string): string | undefined =>
  value == null ? undefined : text(value, what);

function oneOf<T extends string>(value: unknown, what: string, choices: T[]): T {
  if (!choices.includes(value as T)) throw new BadArgument(`${what} must be one of ${choices.join(', ')}`);
  return value as T;
}

function optionalBoolean(value: unknown, what: string): boolean | undefined {
  if (value != null && typeof value !== 'boolean') throw new BadArgument(`${what} must be true or false`);
  return value ?? undefined;
}

const optionsOf = (method: keyof typeof CTX_OPTIONS, options: unknown): Record<string, unknown> =>
  record(options ?? {}, 'the options', CTX_OPTIONS[method]);

function managerOf({ run }: Call, fieldManager: unknown): string | undefined {
  if (fieldManager == null) return undefined;
  const manager = `${run.manager}/${text(fieldManager, 'fieldManager')}`;
  if (isManagerName(manager)) return manager;
  const room = MANAGER_BYTES - run.manager.length - 1;
  throw new BadArgument(`fieldManager must be printable and at most ${room} bytes long, as the primary's UID is`);
}

function resourceNamed(resource: unknown): ResourceRef {
  if (!isRecord(resource) || typeof resource.apiVersion !== 'string' || typeof resource.kind !== 'string') {
    throw new BadArgument("the first argument must be a resource, such as ConfigMap from 'evenkeel/kinds'");
  }
  return resource as unknown as ResourceRef;
}

const kindNamed = ({ run }: Call, resource: unknown): Promise<DeclaredKind> => kindFor(run, resourceNamed(resource));

async function subject(call: Call, resource: unknown, object: unknown, generated = false): Promise<[Address, Given]> {
  const kind = await kindNamed(call, resource);
  const { name, generateName, namespace } = record(record(object, 'the object').metadata, 'metadata');
  const named = text(name ?? (generated ? generateName : undefined), 'metadata.name');
  return [addressIn(call.run, kind, named, optionalText(namespace, 'metadata.namespace')), object as Given];
}

async function podNamed(call: Call, pod: unknown): Promise<Address> {
  return (await subject(call, POD, typeof pod === 'string' ? { metadata: { name: pod } } : pod))[0];
}

type Verb = (call: Call, args: unknown[], generation: number | undefined) => Promise<unknown>;

const verbs: Record<CtxMethod, Verb> = {
  async get(call, [resource, name, options]) {
    const { namespace, live } = optionsOf('get', options);
    const kind = await installedKind(call.run, resourceNamed(resource));
    if (!kind) return undefined;
    return get(
      call,
      addressIn(call.run, kind, text(name, 'the name'), optionalText(namespace, 'namespace')),
      live === true,
    );
  },
  async list(call, [resource, options]) {
    const given = optionsOf('list', options);
    const { index, labelSelector } = given;
    if (
      index !== undefined &&
      !(Array.isArray(index) && typeof index[0] === 'string' && typeof index[1] !== 'object' && index.length === 2)
    ) {
      throw new BadArgument('index must be [name, value]');
    }
    if (labelSelector !== '') optionalText(labelSelector, "labelSelector, as in 'app=web',");
    optionalText(given.namespace, 'namespace');
    const kind = await installedKind(call.run, resourceNamed(resource));
    return kind ? list(call, kind, given as ListFilter) : [];
  },
  async apply(call, [resource, object, options]) {
    const { fieldManager, ...others } = optionsOf('apply', options);
    const checked = { ...readApplyOptions(others), manager: managerOf(call, fieldManager) };
    return apply(call, ...(await subject(call, resource, object)), checked);
  },
  async create(call, [resource, object, options]) {
    const owner = optionalBoolean(optionsOf('create', options).owner, 'owner');
    return create(call, ...(await subject(call, resource, object, true)), owner);
  },
  async patch(call, [resource, object, change, options]) {
    const given = optionsOf('patch', options);
    oneOf(given.type ?? 'merge', 'type', ['merge', 'json', 'strategic']);
    optionalText(given.subresource, 'subresource');
    const [address, { metadata }] = await subject(call, resource, object);
    return patch(call, address, metadata, change, given as PatchOptions);
  },
  async delete(call, [resource, object, options]) {
    const propagation = readPropagation(optionsOf('delete', options));
    if (!(await installedKind(call.run, resourceNamed(resource)))) return;
    const [address, { metadata }] = await subject(call, resource, object);
    return remove(call, address, metadata.uid, propagation);
  },
  prune(call, [resource, options]) {
    optionsOf('prune', options);
    return prune(call, resource === undefined ? undefined : resourceNamed(resource));
  },
  async podLogs(call, [pod, options]) {
    const { container, tailLines, previous } = optionsOf('podLogs', options);
    if (tailLines != null && !(Number.isSafeInteger(tailLines) && (tailLines as number) >= 0)) {
      throw new BadArgument('tailLines must be a whole number, 0 or more');
    }
    return podLogs(call, await podNamed(call, pod), {
      container: optionalText(container, 'container'),
      tailLines: (tailLines ?? undefined) as number | undefined,
      previous: optionalBoolean(previous, 'previous'),
    });
  },
  async podExec(call, [pod, command, options]) {
    const { container, stdin } = optionsOf('podExec', options);
    if (!Array.isArray(command) || !command[0] || !command.every((word) => typeof word === 'string')) {
      throw new BadArgument("the command must be a list of strings, as in ['sh', '-c', 'date']");
    }
    if (stdin != null && typeof stdin !== 'string') throw new BadArgument('stdin must be a string');
    const checked = { container: optionalText(container, 'container'), stdin: stdin ?? undefined };
    return podExec(call, await podNamed(call, pod), command, checked);
  },
  removeCondition: (call, [type]) => removeCondition(call, text(type, 'the type')),
  patchStatus: (call, [status]) => patchStatus(call, record(status, 'the status')),
  setCondition(call, [condition], generation) {
    const { type, status, reason, message } = record(condition, 'the condition');
    const word = typeof status === 'boolean' ? (status ? 'True' : 'False') : status;
    const checked = {
      type: text(type, 'type'),
      status: oneOf(word, 'status', ['True', 'False', 'Unknown']),
      reason: text(reason, 'reason'),
      message: String(message ?? ''),
    };
    return setCondition(call, checked, generation);
  },
  recordEvent(call, [event]) {
    const { type, reason, message } = record(event, 'the event', ['type', 'reason', 'message']);
    const kind = oneOf(type ?? 'Normal', 'type', ['Normal', 'Warning']);
    return recordEvent(call, { type: kind, reason: text(reason, 'reason'), message: String(message ?? '') });
  },
  async dependOn(call, [topic]) {
    if (typeof topic !== 'string' || topic.length > MAX_TOPIC_CHARS) {
      throw new BadArgument(`the topic must be a string of at most ${MAX_TOPIC_CHARS} characters`);
    }
    return dependOn(call, topic);
  },
  async limit(call, [given, rate]) {
    const name = text(given, "the limit's name").toWellFormed();
    if (name.length > MAX_LIMIT_NAME_CHARS) {
      throw new BadArgument(`the limit's name is over ${MAX_LIMIT_NAME_CHARS} characters`);
    }
    return limit(call, name, parseRate(rate, 'ctx.limit: the rate'));
  },
  async request({ run, traceparent }, [verb, path, options]) {
    const { body, headers } = record(options ?? {}, 'the options', ['body', 'headers']);
    const method = text(verb, 'the method').toUpperCase();
    if (typeof path !== 'string' || !/^\/(?!\/)/.test(path))
      throw new BadArgument("the path must start with one /, as in '/version'");
    const given = Object.entries(record(headers ?? {}, 'headers')).map(([key, value]) => [
      key.toLowerCase(),
      String(value),
    ]);
    const defaults = method === 'PATCH' ? { 'content-type': CONTENT_TYPES.merge } : {};
    const writes = !['GET', 'HEAD', 'OPTIONS'].includes(method);
    if (writes) {
      await run.locked((store, lock) => store.announceWrite(lock, ''));
      // The query is left out, as it may hold a command or a token.
      run.sent.add(truncated(run.redactor.text(`${method} ${path.split('?')[0]}`), LISTED_REQUEST_BYTES));
    }
    if (/\/secrets\b/.test(path)) run.redactor.learn(body);
    const answer = await run.request(
      { method, path, body, headers: { ...defaults, ...Object.fromEntries(given) } },
      traceparent,
    );
    const version = writes && isRecord(answer) && isRecord(answer.metadata) && answer.metadata.resourceVersion;
    // So that a key which keeps waking itself this way is slowed like any other.
    if (typeof version === 'string') run.ownEvents.made(version);
    if (isRecord(answer) && answer.kind === 'Secret') run.redactor.learn(answer);
    if (isRecord(answer) && answer.kind === 'SecretList' && Array.isArray(answer.items)) {
      for (const secret of answer.items) run.redactor.learn(secret);
    }
    return answer;
  },
};

/** `generation` is that of the primary as the function was given it. */
export async function carryOut(
  call: Call,
  method: CtxMethod,
  args: unknown[],
  generation: number | undefined,
): Promise<unknown> {
  try {
    call.run.check();
    const refusal = call.run.scope.manifest.standalone && whyNotStandalone(method, args);
    if (refusal) throw new BadArgument(refusal);
    return await verbs[method](call, args, generation);
  } catch (error) {
    if (!(error instanceof BadArgument)) throw error;
    const message = `ctx.${method}: ${error.message}.`;
    if (method !== 'recordEvent') throw new Error(message, { cause: error });
    // A mistake in a report must not hold a deletion up.
    return call.run.log.warn({ error: call.run.redactor.text(message) }, 'could not record an Event');
  }
}
