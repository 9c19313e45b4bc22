// Whether an object has become what its spec asks for. When the object does not show that, it is not ready.
import { isRecord } from '../base/json.ts';
import type { Metadata } from '../kinds/objects.ts';
import { groupOf } from '../kube/paths.ts';
import { customKind } from './readiness/custom.ts';
import { BUILT_IN_RULES, hasNoStatus } from './readiness/kinds.ts';
import { Malformed, ready, record, unknown, type Fields, type Finding, type State } from './readiness/rule.ts';

export type Readiness =
  | { ready: true; state: 'ready'; message: string }
  | { ready: false; state: Exclude<State, 'ready'>; message: string };

interface AnyObject {
  apiVersion: string;
  kind: string;
  metadata: Partial<Metadata>;
  spec?: unknown;
  status?: unknown;
}

/**
 * Whether an object is ready, from the object alone. It takes what `ctx.apply` and `ctx.get` give, and never throws.
 * The message names the object and holds no times, so it can go into a condition.
 */
export function readiness(object: AnyObject | undefined): Readiness {
  if (!isRecord(object)) return { ready: false, state: 'unknown', message: 'The object does not exist' };
  const metadata: Fields = isRecord(object.metadata) ? object.metadata : {};
  const { state, text } = examine(object, metadata);
  const message = [textOf(object.kind) || 'Object', textOf(metadata.name), text].filter(Boolean).join(' ');
  return state === 'ready' ? { ready: true, state, message } : { ready: false, state, message };
}

const textOf = (value: unknown): string => (typeof value === 'string' ? value : '');

function examine(object: Fields, metadata: Fields): Finding {
  // When a write is held back, `ctx.apply` gives the body that it would have sent.
  if (!metadata.uid) return unknown('has not been created');
  if (metadata.deletionTimestamp) return { state: 'terminating', text: 'is being deleted' };

  const [apiVersion, kind] = [textOf(object.apiVersion), textOf(object.kind)];
  if (!apiVersion || !kind) return unknown('has no apiVersion or no kind');
  const group = groupOf(apiVersion);
  if (hasNoStatus(group, kind)) return ready('exists');
  const builtIn = BUILT_IN_RULES.get(`${group}/${kind}`);
  // The server gives each of these kinds a spec, even if it is empty.
  if (builtIn && !object.spec) return unknown('was read without its spec and status');

  try {
    const status = record(object.status);
    // A custom kind's spec can have any shape.
    return builtIn ? builtIn({ metadata, spec: record(object.spec), status }) : customKind({ metadata, status });
  } catch (error) {
    if (error instanceof Malformed) return unknown('has a malformed spec or status');
    throw error;
  }
}
