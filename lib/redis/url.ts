import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import type { RedisOptions } from 'ioredis';
import { UserError } from '../base/errors.ts';
import { formatHostAndPort, parseServerUrl } from './server-url.ts';

export interface ParsedRedisUrl {
  /** The URL without its credentials. */
  address: string;
  options: RedisOptions;
}

const DEFAULT_PORTS = new Map([
  ['redis', 6379],
  ['rediss', 6379],
  ['redis+sentinel', 26379],
  ['rediss+sentinel', 26379],
]);
const SENTINEL_PARAMETERS = ['sentinelUsername', 'sentinelPassword'];

function refuse(problem: string): never {
  throw new UserError(
    `The Redis URL is not valid: ${problem}. Write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB] or ` +
      'redis+sentinel://[[USER]:PASSWORD@]HOST[:PORT][,HOST…]/MASTER[/DB][?sentinelPassword=…], with rediss for TLS.',
  );
}

/** `ca` is PEM text to trust in place of the system's authorities. */
export function parseRedisUrl(url: string, ca?: string): ParsedRedisUrl {
  const { scheme, username, password, endpoints, path, query } = parseServerUrl(url, DEFAULT_PORTS, refuse);
  const sentinel = scheme.endsWith('+sentinel');
  const secure = scheme.startsWith('rediss');
  const [db = '0', ...extra] = sentinel ? path.slice(1) : path;

  if (sentinel && path.length === 0) refuse("it lacks the master's name");
  if (!sentinel && endpoints.length > 1) refuse('only the Sentinel form takes several hosts');
  if (!/^\d{1,5}$/.test(db) || extra.length > 0) refuse('the database is not a number');
  if (username && !password) refuse('it has a user and no password (a password alone follows a colon)');
  if ([...query.keys()].some((name) => !sentinel || !SENTINEL_PARAMETERS.includes(name))) {
    refuse('it has an unknown parameter after the ?');
  }
  if (ca !== undefined && !secure) {
    throw new UserError('A CA file was given for Redis, but its URL does not use TLS. Start the URL with rediss.');
  }

  const address = `${scheme}://${[endpoints.map(formatHostAndPort).join(','), ...path].join('/')}`;
  const common = { username, password, db: Number(db) };
  const tls: ConnectionOptions | undefined = secure ? { ca } : undefined;
  if (!sentinel) {
    const { host, port } = endpoints[0]!;
    // Hosted services route by SNI, which Node sends only when asked.
    const servername = isIP(host) ? undefined : host;
    return { address, options: { ...common, host, port, tls: tls && { ...tls, servername } } };
  }
  return {
    address,
    options: {
      ...common,
      sentinels: endpoints,
      name: path[0],
      sentinelUsername: query.get('sentinelUsername'),
      sentinelPassword: query.get('sentinelPassword'),
      tls,
      sentinelTLS: tls,
      enableTLSForSentinelMode: secure,
    },
  };
}
