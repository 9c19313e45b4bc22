import { isRecord } from '../../../lib/base/json.ts';

/** Shorter values would match ordinary words. */
const SHORTEST = 6;

/** Knows the Secret values that one run has read or written, and keeps them out of its log lines and errors. */
export class Redactor {
  #values: Set<string> | undefined;

  learn(secret: unknown): void {
    if (!isRecord(secret)) return;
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
    for (const value of this.#values ?? []) text = text.replaceAll(value, '[redacted]');
    return text;
  }

  fields<T>(value: T): T {
    if (!this.#values) return value;
    return JSON.parse(JSON.stringify(value), (_, each: unknown) =>
      typeof each === 'string' ? this.text(each) : each,
    ) as T;
  }
}
