import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { messageOf } from '../../base/errors.ts';
import { hostOf, portOf } from './proxy-choice.ts';

// An `import` would also load Node's own copy of undici, at every start.
const { request } = process.getBuiltinModule('node:http');

/** Asks the proxy at the other end of `socket` to join it to the server. */
export async function openTunnel(socket: Socket, proxy: URL, server: URL): Promise<void> {
  try {
    await (proxy.protocol.startsWith('socks') ? socks5(socket, proxy, server) : httpConnect(socket, proxy, server));
  } catch (error) {
    // The socket's own error has the code that decides on a retry. A library's error may hold the proxy's password.
    throw socket.errored ?? new Error(`the proxy ${problemOf(error)}`);
  }
}

function problemOf(error: unknown): string {
  const message = messageOf(error);
  if (/socket (hang up|closed)/i.test(message)) return 'closed the connection';
  if (message.startsWith('Parse Error')) return 'did not answer in HTTP';
  if (message.includes('Authentication failed')) return 'refused the user name and password';
  if (message.includes('authentication type')) return 'wants a login; put one in its URL';
  if (message.includes('socks version')) return 'does not speak SOCKS5';
  return message.startsWith('answered') ? message : `could not connect (${message})`;
}

async function httpConnect(socket: Socket, proxy: URL, server: URL): Promise<void> {
  const address = `${server.hostname}:${portOf(server)}`;
  const login = Buffer.from(`${unescape(proxy.username)}:${unescape(proxy.password)}`).toString('base64');
  const connect = request({
    method: 'CONNECT',
    path: address,
    headers: { Host: address, ...(proxy.username && { 'Proxy-Authorization': `Basic ${login}` }) },
    setDefaultHeaders: false,
    // Some proxies end their lines with a bare LF, which kubectl accepts.
    insecureHTTPParser: true,
    createConnection: () => socket,
  });
  const [{ statusCode = 0, statusMessage = '' }] = (await once(connect.end(), 'connect')) as [IncomingMessage];
  if (statusCode < 200 || statusCode > 299) {
    throw new Error(`answered ${statusCode} ${statusMessage.replace(/[^\x20-\x7e].*/s, '').slice(0, 80)}`.trim());
  }
}

/** The proxy resolves the server's name, as it does for kubectl. */
async function socks5(socket: Socket, proxy: URL, server: URL): Promise<void> {
  const { SocksClient } = await import('socks');
  if (socket.destroyed) throw new Error('socket closed');
  const login = { userId: unescape(proxy.username), password: unescape(proxy.password) };
  await SocksClient.createConnection({
    command: 'connect',
    existing_socket: socket,
    proxy: { type: 5, host: hostOf(proxy), port: portOf(proxy), ...(proxy.username && login) },
    destination: { host: hostOf(server), port: portOf(server) },
  });
}
