// URLs as Go reads them. JavaScript's URL mends and rewrites its input, so it would give other verdicts.
import { isIPv6 } from 'node:net';

export interface UrlParts {
  scheme: string;
  /** With its port, and an IPv6 address in its brackets. */
  host: string;
  path: string;
  query: string;
}

const BROKEN_ESCAPE = /%(?![\da-f]{2})/i;

function isHost(host: string): boolean {
  const [, bracketed, port] = /^\[(.*)\](.*)$/s.exec(host) ?? /^()[^[].*?(:[^:]*)?$/s.exec(host) ?? [];
  if (host.startsWith('[') && !isIPv6(bracketed?.replace(/%25.*/, '') ?? '')) return false;
  if (!/^(:\d*)?$/.test(host.startsWith(':') ? host.slice(host.lastIndexOf(':')) : (port ?? ''))) return false;
  return !/[ #/?@\\^`{|}]|%(?![89a-f][\da-f]|25)/i.test(host);
}

/** The parts of an absolute URL or an absolute path. Undefined for anything else. */
export function parseUrl(text: string): UrlParts | undefined {
  if (text === '*') return { scheme: '', host: '', path: '*', query: '' };
  if (/[^ -~\x80-\uffff]/.test(text)) return undefined;
  const [, name = '', rest = '', query = ''] = /^(?:([a-z][a-z\d+.-]*):)?([^?]*)\??(.*)$/is.exec(text)!;
  const scheme = name.toLowerCase();
  if (!rest.startsWith('/')) return scheme ? { scheme, host: '', path: '', query } : undefined;
  const [, authority = '', path = rest] = (scheme && /^\/\/([^/]*)(.*)$/s.exec(rest)) || [];
  const at = authority.lastIndexOf('@');
  const [user, host] = [authority.slice(0, Math.max(at, 0)), authority.slice(at + 1)];
  const valid = isHost(host) && /^[\w.:~!$&'()*+,;=%@-]*$/.test(user) && !BROKEN_ESCAPE.test(`${user} ${path}`);
  return valid ? { scheme, host, path, query } : undefined;
}
