import { LRUCache } from 'lru-cache';
import { isRecord } from '../base/json.ts';
import { SHORTEST, TextFinder } from '../base/text-finder.ts';
import { ApiError, type ApiStatus } from '../kube/api-error.ts';

/** What it costs to remember a text, beyond its characters. */
const OVERHEAD_CHARS = 128;

/** What stands just before a cut may be the start of a value, and too little of it to be found. */
const BEFORE_A_CUT = new RegExp(`[^\\]\\n]{1,${SHORTEST - 1}}(?=… \\(cut\\))`, 'g');

const QUOTED_OBJECT = /Invalid value: "(?:\{|map\[)[^"\\]*(?:\\.[^"\\]*)*"/g;

/** A server that cannot decode a patched Secret quotes all of it, with values that the run has never seen. */
export function withoutQuotedObject(error: ApiError): ApiError {
  if (!error.details?.causes?.some(({ field }) => field === 'patch')) return error;
  const status = mapText<ApiStatus>(error.status, (text) => text.replace(QUOTED_OBJECT, 'Invalid value: [redacted]'));
  return new ApiError(status);
}

function mapText<T>(value: T, change: (text: string) => string): T {
  return JSON.parse(JSON.stringify(value), (_, each: unknown) => (typeof each === 'string' ? change(each) : each)) as T;
}

/** A Secret's values, in base64. */
function valuesOf(secret: unknown): string[] {
  if (!isRecord(secret)) return [];
  const strings = (map: unknown): string[] =>
    Object.values(isRecord(map) ? map : {}).flatMap((value) => (typeof value === 'object' ? [] : String(value)));
  return [...strings(secret.data), ...strings(secret.stringData).map((value) => Buffer.from(value).toString('base64'))];
}

/** The ways in which a value gets printed. Output is read by the line, so each of its lines counts by itself too. */
function formsOf(base64: string): string[] {
  const plain = Buffer.from(base64, 'base64').toString();
  const forms = new Set([base64.trim()]);
  for (const part of new Set([plain, ...plain.split('\n')])) {
    const text = part.trim();
    // Shorter ones would match ordinary words.
    if (text.length < SHORTEST) continue;
    // As it is, as JSON quotes it, and as `console.log` does.
    forms.add(text).add(JSON.stringify(text).slice(1, -1)).add(text.replaceAll('\\', '\\\\'));
  }
  return [...forms].filter((form) => form.length >= SHORTEST);
}

/** Knows Secret values, and takes them out of what is reported. */
export class Redactor {
  readonly #limit: number;
  #finder: TextFinder | undefined;
  /** The forms of each value. Most runs see no Secret, so this and the finder are made on first use. */
  #learned: LRUCache<string, string[]> | undefined;

  /** Beyond `limit` characters it forgets the values seen longest ago. A run's own needs none: it ends with the run. */
  constructor(limit = Number.MAX_SAFE_INTEGER) {
    this.#limit = limit;
  }

  learn(secret: unknown): void {
    for (const value of valuesOf(secret)) {
      const learned = (this.#learned ??= new LRUCache<string, string[]>({
        maxSize: this.#limit,
        sizeCalculation: (forms) => forms.reduce((sum, form) => sum + form.length + OVERHEAD_CHARS, OVERHEAD_CHARS),
        onInsert: (forms) => this.#add(forms),
        dispose: (forms) => forms.forEach((form) => this.#finder?.remove(form)),
      }));
      if (!learned.get(value)) learned.set(value, formsOf(value));
    }
  }

  /** Like `learn`, but these values are never forgotten. */
  keep(secret: unknown): void {
    for (const value of valuesOf(secret)) this.#add(formsOf(value));
  }

  text(text: string): string {
    if (!this.#finder) return text;
    let clean = '';
    let from = 0;
    for (const [start, end] of this.#finder.find(text)) {
      clean += `${text.slice(from, start)}[redacted]`;
      from = end;
    }
    clean += text.slice(from);
    return clean.includes('…') ? clean.replace(BEFORE_A_CUT, '') : clean;
  }

  /** Redacts the names, strings and numbers of a JSON value, at any depth. */
  fields<T>(value: T): T {
    return this.#finder ? (this.#json(value) as T) : value;
  }

  #json(value: unknown): unknown {
    if (typeof value === 'string' || typeof value === 'number') {
      const clean = this.text(String(value));
      return clean === String(value) ? value : clean;
    }
    if (Array.isArray(value)) return value.map((item) => this.#json(item));
    if (!isRecord(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [this.text(name), this.#json(item)]));
  }

  #add(forms: string[]): void {
    for (const form of forms) (this.#finder ??= new TextFinder()).add(form);
  }
}
