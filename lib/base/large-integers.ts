/** Kubernetes has 64-bit integers, and a JavaScript number keeps only 53 bits. This carries the rest through JSON. */

/** A value that `JSON.stringify` writes as this text. */
export interface RawJson {
  readonly rawJSON: string;
}

// Node has these since 21, and TypeScript's library does not describe them yet.
export const { rawJSON, isRawJSON } = JSON as unknown as {
  rawJSON: (text: string) => RawJson;
  isRawJSON: (value: unknown) => value is RawJson;
};

/** Asks the Kubernetes client for large integers as BigInts. It is not sent to the server. */
export const BIGINT_HEADER = 'evenkeel-bigint';

/** Whether the number stands for several 64-bit integers. Beyond those, the API server holds a float as well. */
export function mayBeRounded(value: number): boolean {
  const size = Math.abs(value);
  return size > Number.MAX_SAFE_INTEGER && size <= 2 ** 63;
}

/** As `JSON.parse`, but an integer that a number would round is made from its digits. It is several times slower. */
export function parseExactly(text: string, fromDigits: (digits: string) => unknown): unknown {
  return JSON.parse(text, (_, value: unknown, context?: { source?: string }) =>
    typeof value === 'number' && mayBeRounded(value) && /^-?\d+$/.test(context!.source!)
      ? fromDigits(context!.source!)
      : value,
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

/** The way back. */
export function stringifyJson(value: unknown): string {
  try {
    return JSON.stringify(value);
  } catch {
    return JSON.stringify(value, bigIntAsDigits);
  }
}
