import { isRecord } from '../../../lib/base/json.ts';
import { ApiError, type Status } from '../../../lib/kube/api-error.ts';

/** Shorter values would match ordinary words. */
const SHORTEST = 6;

const QUOTED_OBJECT = /Invalid value: "(?:\{|map\[)[^"\\]*(?:\\.[^"\\]*)*"/g;

/** A server that cannot decode a patched Secret quotes all of it, with values that the run has never seen. */
export function withoutQuotedObject(error: ApiError): ApiError {
  if (!error.details?.causes?.some(({ field }) => field === 'patch')) return error;
  const status = mapText<Status>(error.status, (text) => text.replace(QUOTED_OBJECT, 'Invalid value: [redacted]'));
  return new ApiError(status);
}

function mapText<T>(value: T, change: (text: string) => string): T {
  return JSON.parse(JSON.stringify(value), (_, each: unknown) => (typeof each === 'string' ? change(each) : each)) as T;
}

/** Knows the Secret values that one run has read or written, and keeps them out of its log lines and errors. */
export class Redactor {
  #values: Set<string> | undefined;
  /** A value that holds another must go first, or the rest of it would stay. */
  #longestFirst: string[] | undefined;

  learn(secret: unknown): void {
    if (!isRecord(secret)) return;
    this.#longestFirst = undefined;
    const strings = (map: unknown): string[] => Object.values(isRecord(map) ? map : {}).map(String);
    const values = [
      ...strings(secret.data).flatMap((value) => [value, Buffer.from(value, 'base64').toString()]),
      ...strings(secret.stringData).flatMap((value) => [value, Buffer.from(value).toString('base64')]),
    ];
    for (const value of values.map((each) => each.trim())) {
      if (value.length >= SHORTEST) (this.#values ??= new Set()).add(value).add(JSON.stringify(value).slice(1, -1));
    }
  }

  text(text: string): string {
    this.#longestFirst ??= [...(this.#values ?? [])].sort((a, b) => b.length - a.length);
    for (const value of this.#longestFirst) text = text.replaceAll(value, '[redacted]');
    return text;
  }

  fields<T>(value: T): T {
    return this.#values ? mapText(value, (text) => this.text(text)) : value;
  }
}
