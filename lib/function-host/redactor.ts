import { LRUCache } from 'lru-cache';
import { isRecord } from '../base/json.ts';
import { SHORTEST, TextFinder } from '../base/text-finder.ts';
import { ApiError, type ApiStatus } from '../kube/api-error.ts';
import { readYaml } from '../kube/yaml.ts';
import { secretParts } from './secret-parts.ts';
import { isTokenReply } from './token-reply.ts';

/** What it costs to remember a text, beyond its characters. */
const OVERHEAD_CHARS = 128;
/** It is a password that gets put into a URL or a header, and not a large file or each of its lines. */
const MAX_CHARS_ENCODED = 512;
const MAX_PARTS_ENCODED = 256;
/** Taking values apart is put off until there is something to redact, or this much is waiting. */
const MAX_UNREAD_CHARS = 64 * 1024;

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

/** A request's body may be JSON or YAML text. */
function parsed(text: string): unknown {
  try {
    const [body] = readYaml(text);
    return typeof body === 'object' ? body : undefined;
  } catch {
    return undefined;
  }
}

/** The part of a Secret that one operation of a JSON patch holds. */
function partIn(operation: unknown): unknown {
  if (!isRecord(operation) || typeof operation.path !== 'string') return undefined;
  const [, field, key] = operation.path.split('/');
  const { value } = operation;
  if (field === undefined) return isRecord(value) ? value : undefined;
  return { [field]: key === undefined ? value : { [key]: value ?? null } };
}

/**
 * The keys of a Secret or of a patch of one, each with its value in base64. A token counts as a Secret, and so does its
 * signature alone.
 */
function entriesOf(secret: unknown): [key: string, base64: string][] {
  if (typeof secret === 'string') return entriesOf(parsed(secret));
  if (Array.isArray(secret)) return secret.flatMap((operation) => entriesOf(partIn(operation)));
  if (isTokenReply(secret)) {
    const { token } = secret.status;
    return entriesOf({ stringData: { token, signature: token.split('.').at(-1) } });
  }
  if (!isRecord(secret)) return [];
  const entries = (map: unknown, encode: (value: string) => string): [string, string][] =>
    Object.entries(isRecord(map) ? map : {})
      .filter(([, value]) => typeof value !== 'object')
      .map(([key, value]) => [key, encode(String(value))]);
  return [
    ...entries(secret.data, String),
    ...entries(secret.stringData, (text) => Buffer.from(text).toString('base64')),
  ];
}

/** Within a longer text, such as a Basic header, a value's base64 depends on where in a group of three bytes it starts. */
function inBase64(text: string): string[] {
  const bytes = Buffer.from(text);
  const within = [0, 1, 2].map((from) => bytes.toString('base64', from, bytes.length - ((bytes.length - from) % 3)));
  return [bytes.toString('base64'), ...within];
}

function inUrl(text: string): string[] {
  if (/^[\w.-]*$/.test(text)) return [];
  const asPassword = Object.assign(new URL('http://host'), { password: text }).password;
  return [encodeURIComponent(text.toWellFormed()), asPassword, String(new URLSearchParams({ '': text })).slice(1)];
}

/** The ways in which a value and its parts get printed. */
function formsOf(key: string, base64: string): string[] {
  const parts = secretParts(key, Buffer.from(base64, 'base64').toString());
  if (parts.size === 0) return [];
  const forms = new Set([base64.trim()]);
  // Shorter ones would match ordinary words.
  const longEnough = (text: string): boolean => text.length >= SHORTEST;
  for (const text of [...parts].filter(longEnough)) {
    // As it is, as JSON quotes it, and as `console.log` does.
    forms.add(text).add(JSON.stringify(text).slice(1, -1)).add(text.replaceAll('\\', '\\\\'));
    if (parts.size > MAX_PARTS_ENCODED || text.length > MAX_CHARS_ENCODED) continue;
    for (const form of [...inUrl(text), ...inBase64(text)]) forms.add(form);
  }
  return [...forms].filter(longEnough);
}

/** Each run keeps the same Secrets, those of its function's environment. An entry goes with its Secret. */
const keptForms = new WeakMap<object, string[]>();

function formsOfSecret(secret: object): string[] {
  const forms = keptForms.get(secret) ?? entriesOf(secret).flatMap((entry) => formsOf(...entry));
  keptForms.set(secret, forms);
  return forms;
}

const sizeOf = (texts: string[]): number => texts.reduce((sum, text) => sum + text.length + OVERHEAD_CHARS, 0);

/** Knows Secret values, and takes them out of what is reported. */
export class Redactor {
  /** For a run's: the redaction of its process, where the function may have kept a value from an earlier run. */
  ofProcess: ((text: string) => string) | undefined;
  readonly #limit: number;
  #finder: TextFinder | undefined;
  /** The forms of each value. Most runs see no Secret, so this and the finder are made on first use. */
  #learned: LRUCache<string, string[]> | undefined;
  readonly #unread: [key: string, base64: string][] = [];
  #unreadChars = 0;
  readonly #unreadKept: object[] = [];

  /** Beyond `limit` characters it forgets the values seen longest ago. A run's own needs none: it ends with the run. */
  constructor(limit = Number.MAX_SAFE_INTEGER) {
    this.#limit = limit;
  }

  learn(secret: unknown): void {
    for (const [key, value] of entriesOf(secret)) {
      this.#unread.push([key, value]);
      this.#unreadChars += value.length + OVERHEAD_CHARS;
    }
    if (this.#unreadChars > Math.min(this.#limit, MAX_UNREAD_CHARS)) this.#read();
  }

  /** Like `learn`, but these values are never forgotten. The Secret must not change afterwards. */
  keep(secret: unknown): void {
    if (isRecord(secret)) this.#unreadKept.push(secret);
  }

  text(given: string): string {
    const text = this.ofProcess?.(given) ?? given;
    this.#read();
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

  /** Whether the text holds a value that it knows. */
  finds(text: string): boolean {
    this.#read();
    return [...(this.#finder?.find(text) ?? [])].length > 0;
  }

  /** Redacts the names, strings and numbers of a JSON value, at any depth. */
  fields<T>(value: T): T {
    this.#read();
    return this.#finder ? (this.#json(value) as T) : value;
  }

  #read(): void {
    if (this.#unread.length + this.#unreadKept.length === 0) return;
    for (const secret of this.#unreadKept.splice(0)) this.#add(formsOfSecret(secret));
    for (const [key, value] of this.#unread.splice(0)) {
      const learned = (this.#learned ??= new LRUCache<string, string[]>({
        maxSize: this.#limit,
        // The cache would not take a value that is over its limit, which would then not be redacted at all.
        sizeCalculation: (forms, id) => Math.min(this.#limit, sizeOf([id, ...forms])),
        onInsert: (forms) => this.#add(forms),
        dispose: (forms) => forms.forEach((form) => this.#finder?.remove(form)),
      }));
      const id = `${key} ${value}`;
      if (!learned.get(id)) learned.set(id, formsOf(key, value));
    }
    this.#unreadChars = 0;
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
