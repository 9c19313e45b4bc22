import { hash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { BlockList, isIP } from 'node:net';

export interface Gate {
  /** The IP address that the server is bound to. */
  bound: string;
  token?: string;
}

export interface Refusal {
  code: 401 | 403;
  error: string;
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

function isLoopback(host: string): boolean {
  const address = host.replace(/^\[(.*)\]$/, '$1');
  const family = isIP(address);
  return family === 0 ? host === 'localhost' : LOOPBACK.check(address, family === 6 ? 'ipv6' : 'ipv4');
}

/**
 * Why a request is refused, if it is. The page's own files hold no data, and a browser cannot send a token for them,
 * so only `data` needs one. The token is never a cookie, so no other site can make a browser send it.
 */
export function refusal({ bound, token }: Gate, headers: IncomingHttpHeaders, data: boolean): Refusal | undefined {
  if (token !== undefined) {
    const given = /^Bearer +(.+)$/i.exec(headers.authorization ?? '')?.[1];
    if (!data || (given && timingSafeEqual(hash('sha256', given, 'buffer'), hash('sha256', token, 'buffer')))) return;
    const cause = given ? 'The console token is wrong.' : 'This instance needs its console token.';
    return { code: 401, error: `${cause} Give the value of its --console-token or EVENKEEL_CONSOLE_TOKEN.` };
  }
  if (!isLoopback(bound)) {
    const error = `The console and its API are off: this instance listens on ${bound}, which is not loopback, and has no token. Start it with --console-token or EVENKEEL_CONSOLE_TOKEN.`;
    return { code: 403, error };
  }
  // A site can point its own name at 127.0.0.1, but the browser then sends that name. The port may be a forwarded one.
  const host = URL.parse(`http://${headers.host ?? ''}`);
  if (!host || !isLoopback(host.hostname)) {
    const error = `The Host header is not a loopback name. Use localhost or 127.0.0.1, or behind a proxy set --console-token.`;
    return { code: 403, error };
  }
  if (headers.origin !== undefined && headers.origin !== host.origin) {
    return { code: 403, error: 'The request came from a page of another origin. Behind a proxy, set --console-token.' };
  }
  return undefined;
}
