// What each kind's rule takes and gives, and how it reads fields that may hold anything.
import { isRecord } from '../../base/json.ts';

export type State = 'ready' | 'progressing' | 'failed' | 'terminating' | 'unknown';
export type Fields = Record<string, unknown>;

export interface Parts {
  metadata: Fields;
  spec: Fields;
  status: Fields;
}

export interface Finding {
  state: State;
  /** The rest of a sentence that starts with the object's kind and name. */
  text: string;
}

export type Rule = (object: Parts) => Finding;

/**
 * Adds a reason such as `BackoffLimitExceeded`. Free text is never passed on: it may hold a time, and a message that
 * changes on each read would make its reader write its own status for ever.
 */
export function withReason(text: string, reason: unknown): string {
  return typeof reason === 'string' && /^[A-Za-z][\w-]{0,63}$/.test(reason) ? `${text} (${reason})` : text;
}

export const ready = (text: string): Finding => ({ state: 'ready', text });
export const unknown = (text: string): Finding => ({ state: 'unknown', text });
export const failed = (text: string, reason?: unknown): Finding => ({
  state: 'failed',
  text: withReason(text, reason),
});
export const progressing = (text: string, reason?: unknown): Finding => ({
  state: 'progressing',
  text: withReason(text, reason),
});

export const NO_STATUS = unknown('has no status yet');
export const NOT_OBSERVED = progressing('waits for its controller to see the latest spec');

/** Thrown for a field of the wrong type, which makes the object's state `'unknown'`. Absent and null are not wrong. */
export class Malformed extends Error {}

export function record(value: unknown): Fields {
  const fields = value ?? {};
  if (!isRecord(fields)) throw new Malformed();
  return fields;
}

export function records(value: unknown): Fields[] {
  const items = value ?? [];
  if (!Array.isArray(items)) throw new Malformed();
  return items.map(record);
}

/** Kubernetes leaves out most counts that are zero. */
export function count(value: unknown): number {
  const number = value ?? 0;
  if (typeof number !== 'number' || !Number.isInteger(number) || number < 0) throw new Malformed();
  return number;
}

export function conditionOf(status: Fields, type: string): Fields | undefined {
  const [first, ...repeats] = records(status.conditions).filter((condition) => condition.type === type);
  if (repeats.some((repeat) => repeat.status !== first?.status)) throw new Malformed();
  return first;
}

export function trueCondition(status: Fields, type: string): Fields | undefined {
  const condition = conditionOf(status, type);
  return condition?.status === 'True' ? condition : undefined;
}

/**
 * Whether a status or a condition says that it is about another generation. A later one counts too: a restore from a
 * backup starts the generation again, and may keep the status.
 */
export function isStale(metadata: Fields, report: Fields | undefined): boolean {
  const observed = report?.observedGeneration ?? undefined;
  // An aggregated API may keep no generation to compare with.
  if (observed === undefined || metadata.generation === undefined) return false;
  // Some controllers write the number as a string.
  if (typeof observed !== 'number' && typeof observed !== 'string') throw new Malformed();
  return Number(observed) !== metadata.generation;
}

/** For a kind whose controller always sets `observedGeneration`. Until then, the status holds the server's zeros. */
export function onceObserved(rule: Rule): Rule {
  return (object) => {
    if (!object.status.observedGeneration) return NO_STATUS;
    return isStale(object.metadata, object.status) ? NOT_OBSERVED : rule(object);
  };
}
