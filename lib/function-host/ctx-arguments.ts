/** Checks the arguments of each `ctx` call, since a .js function has no types. Runs, admission and `runOnce` share it. */
import { parseDuration } from '../base/duration.ts';
import { digest, isRecord } from '../base/json.ts';
import type { Metadata, ResourceRef } from '../kube/types.ts';
import type { Manifest } from '../manifest/manifest.ts';
import { parseRate } from '../manifest/rate.ts';
import { ruleToPatchPrimary } from '../manifest/rbac.ts';
import { EVERY_NAMESPACE, type ListFilter } from '../manifest/reads.ts';
import { READY_CONDITIONS } from '../manifest/ready.ts';
import type { StepId } from '../manifest/step-record.ts';
import { expectResultFits, type StepEnd, type StepRequest } from '../manifest/step-rules.ts';
import { isManagerName, MANAGER_BYTES } from '../manifest/validate-take-over.ts';
import { managerOf } from '../ownership/managers.ts';
import { CTX_OPTIONS, readApplyOptions, readPropagation } from './ctx-options.ts';
import { whyNotStandalone } from './standalone.ts';
import type { CtxMethod } from './types.ts';

const POD = { apiVersion: 'v1', kind: 'Pod' };
const MAX_NAME_CHARS = 200;
const USUAL_GRACE = '1m';
const MAX_TOPIC_CHARS = 4096;

/** An object as a function gives it. */
export interface Given {
  metadata: Partial<Metadata>;
  [field: string]: unknown;
}

/** The object that a call is about. With no `namespace`, one of a namespaced kind is in the primary's. */
export interface Subject {
  resource: ResourceRef;
  name: string;
  namespace?: string;
}

export class BadArgument extends Error {}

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

function oneOf<const T extends string>(value: unknown, what: string, choices: T[]): T {
  if (!choices.includes(value as T)) throw new BadArgument(`${what} must be one of ${choices.join(', ')}`);
  return value as T;
}

function optionalBoolean(value: unknown, what: string): boolean | undefined {
  if (value != null && typeof value !== 'boolean') throw new BadArgument(`${what} must be true or false`);
  return value ?? undefined;
}

const optionsOf = (method: keyof typeof CTX_OPTIONS, options: unknown): Record<string, unknown> =>
  record(options ?? {}, 'the options', CTX_OPTIONS[method]);

function furtherManager({ name }: Manifest, fieldManager: unknown): string | undefined {
  if (fieldManager == null) return undefined;
  const manager = `${managerOf(name)}/${text(fieldManager, 'fieldManager')}`;
  if (isManagerName(manager)) return manager;
  const room = MANAGER_BYTES - managerOf(name).length - 1;
  throw new BadArgument(`fieldManager must be printable and at most ${room} bytes long, as the primary's UID is`);
}

function ownType({ ready }: Manifest, type: string): string {
  if (!ready || !READY_CONDITIONS.includes(type)) return type;
  throw new BadArgument(
    `with \`ready: true\` the platform keeps the condition ${type}. Return { waitingFor } or throw to say that the object is not ready`,
  );
}

function resourceNamed(resource: unknown): ResourceRef {
  if (!isRecord(resource) || typeof resource.apiVersion !== 'string' || typeof resource.kind !== 'string') {
    throw new BadArgument("the first argument must be a resource, such as ConfigMap from 'evenkeel/kinds'");
  }
  return resource as unknown as ResourceRef;
}

function subjectOf(resource: unknown, object: unknown, generated = false): { subject: Subject; object: Given } {
  const ref = resourceNamed(resource);
  const { name, generateName, namespace } = record(record(object, 'the object').metadata, 'metadata');
  const subject = {
    resource: ref,
    name: text(name ?? (generated ? generateName : undefined), 'metadata.name'),
    namespace: optionalText(namespace, 'metadata.namespace'),
  };
  return { subject, object: object as Given };
}

const podNamed = (pod: unknown): Subject =>
  subjectOf(POD, typeof pod === 'string' ? { metadata: { name: pod } } : pod).subject;

function streamOptions({ container, stdin }: Record<string, unknown>): { container?: string; stdin?: string } {
  if (stdin != null && typeof stdin !== 'string') throw new BadArgument('stdin must be a string');
  return { container: optionalText(container, 'container'), stdin: stdin ?? undefined };
}

const isIndex = (index: unknown): index is [string, unknown] =>
  Array.isArray(index) && index.length === 2 && typeof index[0] === 'string' && typeof index[1] !== 'object';

function shortName(given: unknown, what: string): string {
  const name = text(given, what).toWellFormed();
  if (name.length > MAX_NAME_CHARS) throw new BadArgument(`${what} is over ${MAX_NAME_CHARS} characters`);
  return name;
}

function stepNamed(manifest: Manifest, name: unknown, key: unknown): StepId {
  const rule = ruleToPatchPrimary(manifest);
  if (rule) throw new BadArgument(`its record is an annotation on the primary. Add ${rule} to \`permissions\``);
  return { name: shortName(name, "the step's name"), key: key == null ? undefined : digest(key) };
}

function stepRequest(method: 'once' | 'recall', [name, options, missed]: unknown[], manifest: Manifest): StepRequest {
  const { find, repeatable, key, grace } = optionsOf(method, options);
  return {
    ...stepNamed(manifest, name, key),
    creates: method === 'once',
    finds: find === true,
    repeatable: optionalBoolean(repeatable, 'repeatable') ?? false,
    graceMs: parseDuration(grace ?? USUAL_GRACE, `ctx.${method}: grace`),
    missed: isRecord(missed) ? { token: String(missed.token), at: Number(missed.at) } : undefined,
  };
}

const READERS = {
  get([resource, name, options]) {
    const { namespace, live } = optionsOf('get', options);
    if (namespace === EVERY_NAMESPACE) throw new BadArgument("namespace must name one; '*' is for ctx.list");
    const subject: Subject = {
      resource: resourceNamed(resource),
      name: text(name, 'the name'),
      namespace: optionalText(namespace, 'namespace'),
    };
    return { subject, live: live === true };
  },
  list([resource, options]) {
    const { namespace, labelSelector, index, owned } = optionsOf('list', options);
    if (index !== undefined && !isIndex(index)) throw new BadArgument('index must be [name, value]');
    const filter: ListFilter = {
      namespace: optionalText(namespace, 'namespace'),
      labelSelector: labelSelector === '' ? undefined : optionalText(labelSelector, "labelSelector, as in 'app=web',"),
      index,
      owned: Boolean(owned),
    };
    return { resource: resourceNamed(resource), filter };
  },
  apply([resource, object, given], manifest) {
    const { fieldManager, ...others } = optionsOf('apply', given);
    const options = { ...readApplyOptions(others), manager: furtherManager(manifest, fieldManager) };
    return { ...subjectOf(resource, object), options };
  },
  create: ([resource, object, options]) => ({
    owner: optionalBoolean(optionsOf('create', options).owner, 'owner'),
    ...subjectOf(resource, object, true),
  }),
  patch([resource, object, change, given]) {
    const { type, subresource } = optionsOf('patch', given);
    const options = {
      type: oneOf(type ?? 'merge', 'type', ['merge', 'json', 'strategic']),
      subresource: optionalText(subresource, 'subresource'),
    };
    return { ...subjectOf(resource, object), change, options };
  },
  delete: ([resource, object, options]) => ({
    propagation: readPropagation(optionsOf('delete', options)),
    ...subjectOf(resource, object),
  }),
  prune([resource, options]) {
    optionsOf('prune', options);
    return resource === undefined ? undefined : resourceNamed(resource);
  },
  podLogs([pod, given]) {
    const { container, tailLines, previous } = optionsOf('podLogs', given);
    if (tailLines != null && !(Number.isSafeInteger(tailLines) && (tailLines as number) >= 0)) {
      throw new BadArgument('tailLines must be a whole number, 0 or more');
    }
    const options = {
      container: optionalText(container, 'container'),
      tailLines: (tailLines ?? undefined) as number | undefined,
      previous: optionalBoolean(previous, 'previous'),
    };
    return { subject: podNamed(pod), options };
  },
  podExec([pod, command, given]) {
    const options = streamOptions(optionsOf('podExec', given));
    if (!Array.isArray(command) || !command[0] || !command.every((word) => typeof word === 'string')) {
      throw new BadArgument("the command must be a list of strings, as in ['sh', '-c', 'date']");
    }
    return { subject: podNamed(pod), command, options };
  },
  podAttach: ([pod, given]) => ({ subject: podNamed(pod), options: streamOptions(optionsOf('podAttach', given)) }),
  patchStatus: ([status]) => record(status, 'the status'),
  setStatus([given]) {
    const status = record(given, 'the status');
    const conditions = status.conditions ?? [];
    if (!Array.isArray(conditions)) throw new BadArgument('conditions must be a list');
    conditions.forEach((each, at) => text(record(each, `conditions[${at}]`).type, `conditions[${at}].type`));
    return status;
  },
  setCondition([condition], manifest) {
    const { type, status, reason, message } = record(condition, 'the condition');
    const word = typeof status === 'boolean' ? (status ? 'True' : 'False') : status;
    return {
      type: ownType(manifest, text(type, 'type')),
      status: oneOf(word, 'status', ['True', 'False', 'Unknown']),
      reason: text(reason, 'reason'),
      message: String(message ?? ''),
    };
  },
  removeCondition: ([type], manifest) => ownType(manifest, text(type, 'the type')),
  recordEvent([event]) {
    const { type, reason, message } = record(event, 'the event', ['type', 'reason', 'message']);
    return {
      type: oneOf(type ?? 'Normal', 'type', ['Normal', 'Warning']),
      reason: text(reason, 'reason'),
      message: String(message ?? ''),
    };
  },
  dependOn([topic]) {
    if (typeof topic === 'string' && topic.length <= MAX_TOPIC_CHARS) return topic;
    throw new BadArgument(`the topic must be a string of at most ${MAX_TOPIC_CHARS} characters`);
  },
  limit([given, rate]) {
    return { name: shortName(given, "the limit's name"), intervalMs: parseRate(rate, 'ctx.limit: the rate') };
  },
  token([options], { audiences }) {
    const audience = text(optionsOf('token', options).audience, 'audience');
    if (audiences?.includes(audience)) return audience;
    throw new BadArgument(
      `the audience ${JSON.stringify(audience)} is not declared. Add it to the function's \`audiences\``,
    );
  },
  once: (args, manifest) => stepRequest('once', args, manifest),
  recall: (args, manifest) => stepRequest('recall', args, manifest),
  forget: ([name, options], manifest) => stepNamed(manifest, name, optionsOf('forget', options).key),
  endStep([given]): StepEnd {
    const { name, key, token, at, outcome, result } = record(given, 'the step');
    const end = {
      name: text(name, 'the name'),
      key: optionalText(key, 'key'),
      token: text(token, 'token'),
      at: Number(at),
      outcome: oneOf(outcome, 'outcome', ['created', 'found', 'refused']),
      result: optionalText(result, 'result'),
    };
    expectResultFits(end, end.result);
    return end;
  },
  request([verb, path, options]) {
    const { body, headers } = record(options ?? {}, 'the options', ['body', 'headers']);
    const method = text(verb, 'the method').toUpperCase();
    if (typeof path !== 'string' || !/^\/(?!\/)/.test(path))
      throw new BadArgument("the path must start with one /, as in '/version'");
    const given = Object.entries(record(headers ?? {}, 'headers'));
    return {
      method,
      path,
      body,
      headers: Object.fromEntries(given.map(([key, value]) => [key.toLowerCase(), String(value)])),
    };
  },
} satisfies Record<CtxMethod, (args: unknown[], manifest: Manifest) => unknown>;

/** Each verb's arguments, once checked. */
export type Arguments = { [Method in CtxMethod]: ReturnType<(typeof READERS)[Method]> };

/** Throws a `BadArgument` that names the verb. */
export function readArguments<Method extends CtxMethod>(
  manifest: Manifest,
  method: Method,
  args: unknown[],
): Arguments[Method] {
  try {
    const refusal = manifest.standalone && whyNotStandalone(method, args);
    if (refusal) throw new BadArgument(refusal);
    return READERS[method](args, manifest) as Arguments[Method];
  } catch (error) {
    throw error instanceof BadArgument ? new BadArgument(`ctx.${method}: ${error.message}.`) : error;
  }
}
