import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { messageOf, UserError } from '../../lib/base/errors.ts';

export interface Address {
  host: string;
  port: number;
}

export interface ServerOptions {
  address: Address;
  /** Why the process cannot do its work now, if it cannot. */
  unready(): string | undefined;
}

export interface HttpServer {
  url: string;
  close(): Promise<void>;
}

export async function listen({ address, unready }: ServerOptions): Promise<HttpServer> {
  const server = createServer((request, response) => {
    const path = request.url?.split('?')[0];
    const problem = path === '/readyz' ? unready() : path === '/healthz' ? undefined : 'not found';
    const code = problem === undefined ? 200 : path === '/readyz' ? 503 : 404;
    response.writeHead(code, { 'content-type': 'text/plain; charset=utf-8' }).end(`${problem ?? 'ok'}\n`);
  });
  const host = address.host.includes(':') ? `[${address.host}]` : address.host;
  try {
    await once(server.listen(address.port, address.host), 'listening');
  } catch (error) {
    const taken = (error as NodeJS.ErrnoException).code === 'EADDRINUSE';
    throw new UserError(
      `Cannot listen on ${host}:${address.port}: ${taken ? 'the port is in use' : messageOf(error)}. Choose another address with --listen HOST:PORT; port 0 picks a free one.`,
    );
  }
  return {
    url: `http://${host}:${(server.address() as AddressInfo).port}`,
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
