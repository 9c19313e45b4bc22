import { once } from 'node:events';
import { isIPv4, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { hostOf, portOf } from './proxy-choice.ts';

const MAX_HEAD_BYTES = 16_384;

/** Asks the proxy at the other end of `socket` to join it to the server. */
export function openTunnel(socket: Socket, proxy: URL, server: URL): Promise<void> {
  return proxy.protocol.startsWith('socks') ? socks5(socket, proxy, server) : httpConnect(socket, proxy, server);
}

async function httpConnect(socket: Socket, proxy: URL, server: URL): Promise<void> {
  const target = `${server.hostname}:${portOf(server)}`;
  const login = Buffer.from(`${unescape(proxy.username)}:${unescape(proxy.password)}`).toString('base64');
  const authorization = proxy.username ? `Proxy-Authorization: Basic ${login}\r\n` : '';
  socket.write(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n${authorization}\r\n`);
  let head = '';
  while (!/\n\r?\n$/.test(head.slice(-3))) {
    if (head.length > MAX_HEAD_BYTES) throw new Error('the proxy did not answer in HTTP');
    head += (await read(socket, 1)).toString('latin1');
  }
  const status = /^HTTP\/1\.[01] (\d{3}[\x20-\x7e]{0,80})/.exec(head)?.[1];
  if (!status?.startsWith('2')) throw new Error(`the proxy answered ${status ?? 'in another protocol than HTTP'}`);
}

/** RFC 1928, with RFC 1929 for the password. The proxy resolves the name, as it does for kubectl. */
async function socks5(socket: Socket, proxy: URL, server: URL): Promise<void> {
  const counted = (text: string): number[] => [Buffer.byteLength(text), ...Buffer.from(text)];
  socket.write(Uint8Array.from(proxy.username ? [5, 2, 0, 2] : [5, 1, 0]));
  const [version, method] = await read(socket, 2);
  if (version !== 5) throw new Error('the proxy does not speak SOCKS5');
  if (method === 2) {
    socket.write(Uint8Array.from([1, ...counted(unescape(proxy.username)), ...counted(unescape(proxy.password))]));
    if ((await read(socket, 2))[1] !== 0) throw new Error('the proxy refused the user name and password');
  } else if (method !== 0) throw new Error('the proxy wants a login; put one in its URL');

  const [host, port] = [hostOf(server), portOf(server)];
  const address = isIPv4(host) ? [1, ...host.split('.').map(Number)] : [3, ...counted(host)];
  socket.write(Uint8Array.from([5, 1, 0, ...address, port >> 8, port & 255]));
  const [, reply, , type] = await read(socket, 4);
  if (reply !== 0) throw new Error(`the proxy could not connect (SOCKS5 reply ${reply})`);
  const boundLength = type === 1 ? 4 : type === 4 ? 16 : (await read(socket, 1)).readUInt8();
  await read(socket, boundLength + 2);
}

/** Takes exactly `size` bytes, and leaves what follows for TLS. */
async function read(socket: Socket, size: number): Promise<Buffer> {
  const bytes: number[] = [];
  while (bytes.length < size) {
    const byte = socket.read(1) as Buffer | null;
    if (byte) bytes.push(byte.readUInt8());
    else if (socket.destroyed || socket.readableEnded) throw new Error('the proxy closed the connection');
    else {
      const done = new AbortController();
      await Promise.race([once(socket, 'readable', done), once(socket, 'close', done)]).finally(() => done.abort());
    }
  }
  return Buffer.from(bytes);
}
