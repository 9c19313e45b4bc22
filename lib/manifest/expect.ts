import { UserError } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';

function show(value: unknown): string {
  if (value === undefined) return 'missing';
  if (typeof value === 'string') return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value);
  if (Array.isArray(value)) return value.length > 0 ? 'a list' : 'an empty list';
  if (typeof value === 'function') return 'a function';
  return isRecord(value) ? 'an object' : String(value);
}

/** `what` is the setting's name, and `wanted` finishes "It must be …". */
export function wrong(what: string, value: unknown, wanted: string): UserError {
  return new UserError(`${what} is ${show(value)}. It must be ${wanted}.`);
}

/** Puts `place`, such as a function's name, in front of a UserError's message. Other errors stay as they are. */
export function placed(place: string, error: unknown): unknown {
  return error instanceof UserError ? new UserError(`${place}: ${error.message}`) : error;
}

export function within<T>(place: string, check: () => T): T {
  try {
    return check();
  } catch (error) {
    throw placed(place, error);
  }
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(Math.min(next[j]! + 1, row[j + 1]! + 1, row[j]! + (a[i] === b[j] ? 0 : 1)));
    }
    row = next;
  }
  return row[b.length]!;
}

/** The known word that `word` is probably a misspelling of. */
export function nearest(word: string, known: readonly string[]): string | undefined {
  let best: string | undefined;
  let maxDistance = word.length <= 3 ? 1 : 2;
  for (const candidate of known) {
    if (Math.abs(candidate.length - word.length) > maxDistance) continue;
    const distance = editDistance(word.toLowerCase(), candidate.toLowerCase());
    if (distance <= maxDistance) [best, maxDistance] = [candidate, distance - 1];
  }
  return best;
}

/** An object with no keys but the known ones. */
export function expectOptions(value: unknown, what: string, known: readonly string[]): Record<string, unknown> {
  if (!isRecord(value)) throw wrong(what, value, 'an object');
  const unknown = Object.keys(value).find((key) => !known.includes(key));
  if (unknown === undefined) return value;
  const meant = nearest(unknown, known);
  const help = meant ? `Did you mean "${meant}"?` : `It takes ${known.join(', ') || 'none'}.`;
  throw new UserError(`${what} has an unknown option ${show(unknown)}. ${help}`);
}

export function expectText(
  value: unknown,
  what: string,
  wanted = 'a string',
  test: (text: string) => boolean = () => true,
): string {
  if (typeof value !== 'string' || !test(value)) throw wrong(what, value, wanted);
  return value;
}

export function expectOneOf<const T>(value: unknown, what: string, choices: readonly T[]): T {
  if (!choices.includes(value as T)) throw wrong(what, value, choices.map(show).join(' or '));
  return value as T;
}

export function expectList<T>(value: unknown, what: string, item: (value: unknown, what: string) => T): T[] {
  if (!Array.isArray(value)) throw wrong(what, value, 'a list');
  return Array.from(value, (entry, index) => item(entry, `${what}[${index}]`));
}

export function expectInteger(value: unknown, what: string, least: number): number {
  if (!Number.isSafeInteger(value) || (value as number) < least) {
    throw wrong(what, value, `a whole number, at least ${least}`);
  }
  return value as number;
}
