import { readFile } from 'node:fs/promises';
import { UserError } from '../base/errors.ts';

export interface HostAndPort {
  host: string;
  port: number;
}

/** `scheme://[user][:password]@host[:port][,host…][/path][?query]`, decoded. `new URL` cannot read a list of hosts. */
export interface ServerUrl {
  scheme: string;
  username?: string;
  password?: string;
  endpoints: HostAndPort[];
  path: string[];
  query: Map<string, string>;
}

const URL_PARTS = /^([a-z+]+):\/\/(?:([^/?#]*)@)?([^/?#@]+)(\/[^?#@]*)?(?:\?([^#@]*))?$/i;
const HOST_AND_PORT = /^(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i;

/**
 * `defaultPorts` names the schemes that are allowed. `refuse` is told what is wrong in words that never quote the URL:
 * in one that does not parse, any part may be the password.
 */
export function parseServerUrl(
  url: string,
  defaultPorts: ReadonlyMap<string, number>,
  refuse: (problem: string) => never,
): ServerUrl {
  const decode = (text: string): string => {
    try {
      return decodeURIComponent(text);
    } catch {
      return refuse('it has a % that starts no escape (write a percent sign as %25)');
    }
  };
  const scheme = /^([a-z+]+):\/\//i.exec(url.trim())?.[1]?.toLowerCase() ?? '';
  const defaultPort = defaultPorts.get(scheme) ?? refuse('its scheme is missing or unknown');
  const [, , credentials = '', hosts = '', path = '', query = ''] =
    URL_PARTS.exec(url.trim()) ?? refuse('it has no host, or a password whose / ? # @ are not percent-encoded');

  const endpoints = hosts.split(',').map((text) => {
    const [, ipv6, name, digits] = HOST_AND_PORT.exec(text) ?? refuse('a host or port is malformed');
    const port = digits === undefined ? defaultPort : Number(digits);
    if (port < 1 || port > 65_535) refuse('a port is out of range');
    return { host: ipv6 ?? name ?? '', port };
  });
  const split = (text: string, separator: string): [string, string] => {
    const [first = '', ...rest] = text.split(separator);
    return [decode(first), decode(rest.join(separator))];
  };
  const [username, password] = split(credentials, ':');
  const pairs = query.split('&').filter(Boolean);
  return {
    scheme,
    username: username || undefined,
    password: password || undefined,
    endpoints,
    path: path.split('/').filter(Boolean).map(decode),
    query: new Map(pairs.map((pair) => split(pair, '='))),
  };
}

export function formatHostAndPort({ host, port }: HostAndPort): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

export async function readCaFile(file: string, product: string): Promise<string> {
  const text = await readFile(file, 'utf8').catch((error: NodeJS.ErrnoException) => {
    throw new UserError(`Cannot read the CA file for ${product}, ${file} (${error.code}). Check the path.`);
  });
  if (!text.includes('CERTIFICATE-----')) {
    throw new UserError(`The CA file for ${product}, ${file}, holds no certificate. Give a PEM file.`);
  }
  return text;
}
