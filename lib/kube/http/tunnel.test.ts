import { once } from 'node:events';
import net from 'node:net';
import { inspect } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { openTunnel } from './tunnel.ts';

type Reply = string | number[] | 'close' | 'reset';

/** Opens a tunnel through a proxy that gives these replies in turn, and then echoes. */
async function tunnel(scheme: string, replies: Reply[]): Promise<{ socket: net.Socket; received: string[] }> {
  const received: string[] = [];
  const proxy = net.createServer((client) => {
    client.on('error', () => {});
    client.on('data', (data: Buffer) => {
      const reply = replies[received.push(data.toString('latin1')) - 1] ?? data;
      if (reply === 'close') client.end();
      else if (reply === 'reset') client.resetAndDestroy();
      else client.write(Buffer.from(reply));
    });
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  const { port } = proxy.address() as net.AddressInfo;
  const socket = net.connect(port, '127.0.0.1').on('error', () => {});
  onTestFinished(() => {
    socket.destroy();
    proxy.close();
  });
  await once(socket, 'connect');
  await openTunnel(socket, new URL(`${scheme}://me:hunter2@127.0.0.1:${port}`), new URL('https://cluster.test'));
  return { socket, received };
}

const CONNECT = `CONNECT cluster.test:443 HTTP/1.1\r\nHost: cluster.test:443\r\nProxy-Authorization: Basic ${btoa('me:hunter2')}\r\n\r\n`;

test.each<[string, Reply[], string]>([
  ['http', ['HTTP/1.1 200 OK\r\n\r\n'], CONNECT],
  ['http', ['HTTP/1.0 200 Connection established\nVia: old\n\n'], CONNECT],
  ['socks5', ['\x05\x00', [5, 0, 0, 1, 0, 0, 0, 0, 0, 0]], '\x05\x01\x00\x03\x0ccluster.test\x01\xbb'],
])(
  'a %s proxy that answers %j is given the name of the server, and then carries bytes',
  async (scheme, replies, asked) => {
    const { socket, received } = await tunnel(scheme, replies);
    expect(received.at(-1)).toBe(asked);
    socket.write('hello');
    expect(String(await once(socket, 'data'))).toBe('hello');
  },
);

test.each<[string, Reply[], string, string?]>([
  ['http', ['HTTP/1.1 407 Who\r\nContent-Length: 2\r\n\r\nno'], 'the proxy answered 407 Who'],
  ['http', ['SSH-2.0\r\n\r\n'], 'HTTP'],
  ['http', ['close'], 'the proxy closed the connection'],
  ['http', ['reset'], 'ECONNRESET', 'ECONNRESET'],
  ['socks5', ['HTTP/1.1 400 Bad Request\r\n\r\n'], 'the proxy does not speak SOCKS5'],
  ['socks5', [[5, 255]], 'the proxy wants a login'],
  ['socks5', ['\x05\x02', [1, 1]], 'the proxy refused the user name and password'],
  ['socks5', ['\x05\x00', [5, 5, 0, 1, 0, 0, 0, 0, 0, 0]], 'the proxy could not connect'],
  ['socks5', ['close'], 'the proxy closed the connection'],
  ['socks5', ['reset'], 'ECONNRESET', 'ECONNRESET'],
])('a %s proxy that answers %j gives "%s", without the password', async (scheme, replies, message, code) => {
  const error = (await tunnel(scheme, replies).catch((thrown: unknown) => thrown)) as NodeJS.ErrnoException;
  expect(error.message).toContain(message);
  expect(error.code).toBe(code);
  expect(inspect(error, { depth: null })).not.toContain('hunter2');
});
