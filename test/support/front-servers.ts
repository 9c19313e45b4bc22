import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import type { Duplex } from 'node:stream';
import { onTestFinished } from 'vitest';
import type { KeyPair } from './certificates.ts';

/** Listens on loopback until the current test ends, and gives the port. */
export async function serveForTest(server: net.Server): Promise<number> {
  const sockets = new Set<net.Socket>();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return (server.address() as net.AddressInfo).port;
}

export interface ForwardProxy {
  url: string;
  /** The `host:port` of each tunnel that was asked for. */
  targets: string[];
}

/** A proxy that wants the login `me:p@ss`, and joins every tunnel to `targetPort` on loopback whatever was asked for. */
export async function startForwardProxy(scheme: string, targetPort: number, pair: KeyPair): Promise<ForwardProxy> {
  const targets: string[] = [];
  const join = (client: Duplex, target: string, reply: string | Uint8Array): void => {
    targets.push(target);
    const upstream = net.connect(targetPort, '127.0.0.1').on('error', () => client.destroy());
    client.on('error', () => {}).on('close', () => upstream.destroy());
    client.write(reply);
    client.pipe(upstream).pipe(client);
  };
  const socks = (client: net.Socket): void => {
    client.once('data', () => {
      client.write(Uint8Array.of(5, 2));
      client.once('data', (login: Buffer) => {
        if (login.toString() !== '\x01\x02me\x04p@ss') return void client.end(Uint8Array.of(1, 1));
        client.write(Uint8Array.of(1, 0));
        client.once('data', (ask: Buffer) => {
          const host = ask[3] === 1 ? ask.subarray(4, 8).join('.') : ask.subarray(5, -2).toString();
          join(client, `${host}:${ask.readUInt16BE(ask.length - 2)}`, Uint8Array.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
        });
      });
    });
  };
  const server: net.Server =
    scheme === 'socks5' ? net.createServer(socks) : scheme === 'https' ? https.createServer(pair) : http.createServer();
  server.on('connect', (request: http.IncomingMessage, client: Duplex) => {
    if (request.headers['proxy-authorization'] === `Basic ${btoa('me:p@ss')}`) {
      join(client, request.url ?? '', 'HTTP/1.1 200 OK\r\n\r\n');
    } else client.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
  });
  return { url: `${scheme}://me:p%40ss@127.0.0.1:${await serveForTest(server)}`, targets };
}

export interface Gateway {
  url: string;
  server: https.Server;
  seen: { url: string; headers: http.IncomingHttpHeaders; code: () => number }[];
  connections: number;
  /** Answers a request itself by returning a truthy value. Anything else goes on to the API server. */
  intercept?: (request: http.IncomingMessage, response: http.ServerResponse) => unknown;
}

/** A TLS gateway that serves the API server, or a plain HTTP one, under `/gateway`. */
export async function startGateway(upstream: string, ca: string, pair: KeyPair): Promise<Gateway> {
  const client = upstream.startsWith('https:') ? https : http;
  const agent = new client.Agent({ ca, keepAlive: true });
  onTestFinished(() => agent.destroy());
  const server = https.createServer(pair, (request, response) => {
    const { url = '', method, headers } = request;
    gateway.seen.push({ url, headers, code: () => response.statusCode });
    if (gateway.intercept?.(request, response)) return;
    if (!url.startsWith('/gateway/')) return void response.writeHead(404).end();
    const onward = client.request(
      upstream,
      { agent, method, headers, path: url.slice('/gateway'.length) },
      (answer) => {
        response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
        answer.on('error', () => response.destroy()).pipe(response);
      },
    );
    response.on('close', () => response.writableFinished || onward.destroy());
    request.pipe(onward.on('error', () => response.destroy()));
  });
  server.on('secureConnection', () => gateway.connections++);
  const gateway: Gateway = {
    url: `https://127.0.0.1:${await serveForTest(server)}/gateway`,
    server,
    seen: [],
    connections: 0,
  };
  return gateway;
}
