// Written by hand because undici's EnvHttpProxyAgent, unlike kubectl, sends loopback traffic to the proxy and knows no
// CIDR ranges in NO_PROXY.
import { BlockList, isIP } from 'node:net';
import { UserError } from '../../base/errors.ts';

/** The host name, without the brackets of an IPv6 address. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

export function portOf(url: URL): number {
  return Number(url.port) || (url.protocol === 'https:' ? 443 : url.protocol === 'http:' ? 80 : 1080);
}

export function isLoopback(url: URL): boolean {
  const host = hostOf(url);
  return host === 'localhost' || host === '::1' || (isIP(host) === 4 && host.startsWith('127.'));
}

/** kubectl's choice: `proxy-url` always; else the environment's proxy, but never for loopback or a NO_PROXY match. */
export function proxyFor(server: URL, proxyUrl: string | undefined, env: NodeJS.ProcessEnv): URL | undefined {
  if (proxyUrl) return parseProxy(proxyUrl, "The kubeconfig's proxy-url");
  const variable = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const value = env[variable] || env[variable.toLowerCase()];
  if (!value || isLoopback(server)) return undefined;
  const exempt = (env.NO_PROXY || env.no_proxy || '').toLowerCase().split(',');
  if (exempt.some((rule) => matches(rule.trim(), hostOf(server), portOf(server)))) return undefined;
  return parseProxy(value.includes('://') ? value : `http://${value}`, variable);
}

function parseProxy(value: string, what: string): URL {
  const url = URL.parse(value);
  if (url?.hostname && /^(?:https?|socks5h?):$/.test(url.protocol)) return url;
  // The value may hold a password, so it is not shown.
  throw new UserError(`${what} is not a proxy's URL. Write it as http://, https:// or socks5://HOST:PORT.`);
}

function matches(rule: string, host: string, port: number): boolean {
  if (rule === '*') return true;
  const [, network, bits] = /^(.+)\/(\d+)$/.exec(rule) ?? [];
  if (network) return inNetwork(host, network, Number(bits));
  const [, name = rule, onlyPort] = /^\[(.+)\](?::(\d+))?$/.exec(rule) ?? /^([^:]+):(\d+)$/.exec(rule) ?? [];
  if (name === '' || (onlyPort && Number(onlyPort) !== port)) return false;
  if (isIP(name)) return inNetwork(host, name, isIP(name) === 4 ? 32 : 128);
  if (isIP(host)) return false;
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function inNetwork(host: string, network: string, bits: number): boolean {
  const version = isIP(network);
  if (version === 0 || version !== isIP(host) || bits > (version === 4 ? 32 : 128)) return false;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const list = new BlockList();
  list.addSubnet(network, bits, family);
  return list.check(host, family);
}
