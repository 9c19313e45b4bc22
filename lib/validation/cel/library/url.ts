import { parseUrl, type UrlParts } from '../../url.ts';
import { fail, func, instanceOf, method, STRING, type Overload } from '../overload.ts';
import { Opaque, type Key, type Value } from '../values.ts';

class Url extends Opaque {
  readonly type = 'kubernetes.URL';
  readonly parts: UrlParts;
  /** The text, with its scheme in lower case. */
  readonly #text: string;

  constructor(text: string) {
    super();
    // The server checks the text as a request's target, which has no fragment, and then reads it as a reference.
    const reference = text.replace(/#.*/s, '').replace(/^\/\/(?!\/)/, 'x://');
    const parts = (parseUrl(text) && parseUrl(reference)) ?? fail('the text is no URL');
    this.parts = text.startsWith('/') ? { ...parts, scheme: '' } : parts;
    this.#text = this.parts.scheme + text.slice(this.parts.scheme.length);
  }
  equals(other: this): boolean {
    return this.#text === other.#text;
  }
}

/** A path that is properly escaped stays as it was written. Any other is escaped anew. */
function escapedPath(path: string): string {
  if (/^[\w.~!$&'()*+,;=:@[\]%/-]*$/.test(path)) return path;
  return path.replace(/%([\da-f]{2})|[^\w.~$&+,/:;=@-]/giu, (character, hex?: string) => {
    const bytes = hex ? Buffer.from(hex, 'hex') : Buffer.from(character);
    const plain = bytes.toString('latin1');
    return /^[\w.~$&+,/:;=@-]$/.test(plain) ? plain : bytes.toString('hex').toUpperCase().replace(/../g, '%$&');
  });
}

/** Go leaves out a pair that has a semicolon or a broken escape. */
function queryOf(query: string): Map<Key, Value> {
  const pairs = query.split('&').filter((pair) => !/;|%(?![\da-f]{2})/i.test(pair));
  const parameters = new URLSearchParams(`?${pairs.join('&')}`);
  return new Map([...new Set(parameters.keys())].map((key) => [key, parameters.getAll(key)]));
}

const part = (name: string, get: (parts: UrlParts) => Value): Overload =>
  method(name, [instanceOf(Url)], ({ parts }) => get(parts));

export const URLS: Overload[] = [
  func('url', [STRING], (text) => new Url(text)),
  func('isURL', [STRING], (text) => parseUrl(text) !== undefined),
  part('getScheme', ({ scheme }) => scheme),
  part('getHost', ({ host }) => host),
  part('getHostname', ({ host }) => host.replace(/:\d*$/, '').replace(/^\[(.*)\]$/, '$1')),
  part('getPort', ({ host }) => /:(\d*)$/.exec(host)?.[1] ?? ''),
  part('getEscapedPath', ({ path }) => escapedPath(path)),
  part('getQuery', ({ query }) => queryOf(query)),
];
