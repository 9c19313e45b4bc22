/** Kubernetes has 64-bit integers, and a JavaScript number keeps only 53 bits. This carries the rest through JSON. */
import { randomUUID } from 'node:crypto';
import { mapLeaves, rawJSON, toJson, unlessTooDeep } from './deep-json.ts';

export { isRawJSON, rawJSON, type RawJson } from './deep-json.ts';

/** Asks the Kubernetes client for large integers as BigInts. It is not sent to the server. */
export const BIGINT_HEADER = 'evenkeel-bigint';

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Whether the number stands for several 64-bit integers. Beyond those, the API server holds a float as well. */
export function mayBeRounded(value: number): boolean {
  const size = Math.abs(value);
  return size > Number.MAX_SAFE_INTEGER && size <= 2 ** 63;
}

/** As `JSON.parse`, but an integer that a number would round is made from its digits. It is several times slower. */
export function parseExactly(text: string, fromDigits: (digits: string) => unknown): unknown {
  const reviver = (_: string, value: unknown, context?: { source?: string }): unknown =>
    typeof value === 'number' && isLarge(value, context!.source!) ? fromDigits(context!.source!) : value;
  return unlessTooDeep(
    () => JSON.parse(text, reviver) as unknown,
    () => parseWithoutReviver(text, fromDigits),
  );
}

const isLarge = (value: number, source: string): boolean => mayBeRounded(value) && /^-?\d+$/.test(source);

/** A reviver recurses. So here each large integer passes through the parser as a marked string. */
function parseWithoutReviver(text: string, fromDigits: (digits: string) => unknown): unknown {
  const mark = randomUUID();
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    isLarge(Number(token), token) ? `"${mark}${token}"` : token,
  );
  return mapLeaves(JSON.parse(marked), (value) =>
    typeof value === 'string' && value.startsWith(mark) ? fromDigits(value.slice(mark.length)) : value,
  );
}

/** A replacer for `JSON.stringify`, which otherwise throws on a BigInt. */
export function bigIntAsDigits(_: string, value: unknown): unknown {
  return typeof value === 'bigint' ? rawJSON(String(value)) : value;
}

/** As `JSON.parse`, with BigInts for the integers that a number would round. Text that has none pays little for it. */
export function parseJson(text: string): unknown {
  return /[:,[]\s*-?\d{16}/.test(text) ? parseExactly(text, BigInt) : JSON.parse(text);
}

/** The way back. Like `parseJson`, it takes any depth. */
export function stringifyJson(value: unknown): string {
  try {
    return toJson(value);
  } catch {
    return toJson(value, bigIntAsDigits);
  }
}
