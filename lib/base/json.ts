import { hash } from 'node:crypto';

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A field of the object itself, so that users' keys such as `constructor` are only text. */
export function own<T>(record: Record<string, T> | undefined, key: string): T | undefined {
  return record !== undefined && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** JSON with sorted keys: equal values give equal text. */
export function canonical(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonical).join(',')}]`;
  if (!isRecord(value)) return JSON.stringify(value) ?? 'null';
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  return `{${keys
    .sort()
    .map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`)
    .join(',')}}`;
}

/** A short hash of a JSON value, in hexadecimal. */
export function digest(value: unknown, length = 20): string {
  return digestOfText(canonical(value), length);
}

/** The same, for a caller that already has the value's canonical text. */
export function digestOfText(text: string, length = 20): string {
  return hash('sha256', text).slice(0, length);
}

/** A deep copy of parsed JSON. On a small object, `structuredClone` is much slower. */
export function copyJson<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(copyJson) as T;
  // Spreading makes `__proto__` a field of the copy, so the assignment below cannot take it for the prototype.
  const copy = { ...value } as Record<string, unknown>;
  for (const key of Object.keys(copy)) copy[key] = copyJson(copy[key]);
  return copy as T;
}
