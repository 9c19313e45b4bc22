// undici pools the connections and speaks HTTP. The sockets are opened here so that a proxied connection needs nothing
// but its Pool, and so that an HTTPS proxy's certificate is checked as kubectl checks it.
import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import type * as undici from 'undici';
// undici's main module also loads fetch, WebSocket and mocks: twice the time and memory, none of it used here.
// This path is private, so package.json pins undici.
import Pool from 'undici/lib/dispatcher/pool.js';
import { handOverSocket } from './first-connection.ts';
import { hostOf, portOf } from './proxy-choice.ts';
import { openTunnel } from './tunnel.ts';

export interface Route {
  server: URL;
  proxy?: URL;
  serverName?: string;
  insecure?: boolean;
}

export interface TlsMaterial {
  ca?: string;
  cert?: string;
  key?: string;
}

const CONNECT_TIMEOUT_MS = 10_000;
const TCP_KEEP_ALIVE_MS = 15_000;
/** Under the 60 s after which common load balancers drop an idle connection. */
const IDLE_MS = 30_000;

/** The connections to one server. When the TLS material changes, open watches finish on the old ones. */
export class Connections {
  readonly #route: Route;
  readonly #pools = new Set<undici.Pool>();
  readonly #opening = new Set<net.Socket>();
  #current?: TlsMaterial & { pool: undici.Pool };

  constructor(route: Route) {
    this.#route = route;
  }

  pool({ ca, cert, key }: TlsMaterial): undici.Dispatcher {
    const old = this.#current;
    if (old && old.ca === ca && old.cert === cert && old.key === key) return old.pool;
    const secureContext =
      this.#route.server.protocol === 'https:' ? tls.createSecureContext({ ca, cert, key }) : undefined;
    // HTTP/1.1 with no cap: a watch holds a connection of its own, so it can neither starve nor stall other requests.
    // Callers bound their own concurrency and set their own deadlines.
    const pool = new Pool(this.#route.server.origin, {
      allowH2: false,
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: IDLE_MS,
      connect: (_options, done) =>
        void this.#open(secureContext, { ca, cert, key }).then(
          (socket) => handOverSocket(() => done(null, socket)),
          (error: Error) => done(error, null),
        ),
    });
    this.#pools.add(pool);
    this.#current = { ca, cert, key, pool };
    old?.pool.close(() => this.#pools.delete(old.pool));
    return pool;
  }

  /** A connection outside the pool, which is the caller's to close. */
  single(material: TlsMaterial): Promise<net.Socket> {
    const secure = this.#route.server.protocol === 'https:';
    return this.#open(secure ? tls.createSecureContext(material) : undefined, material);
  }

  async close(): Promise<void> {
    const closing = [...this.#pools].map((pool) => pool.destroy());
    for (const socket of this.#opening) socket.destroy(new Error('the client was closed'));
    await Promise.all(closing);
  }

  async #open(secureContext: tls.SecureContext | undefined, material: TlsMaterial): Promise<net.Socket> {
    const { server, proxy, serverName, insecure } = this.#route;
    const first = proxy ?? server;
    const tcp = net.connect({ host: hostOf(first), port: portOf(first) });
    tcp.setNoDelay(true).setKeepAlive(true, TCP_KEEP_ALIVE_MS);
    let socket = tcp;
    this.#opening.add(socket);
    const timer = setTimeout(() => socket.destroy(new Error('no connection within 10s')), CONNECT_TIMEOUT_MS);
    const secure = async (name: string, options: tls.ConnectionOptions): Promise<void> => {
      this.#opening.delete(socket);
      const servername = net.isIP(name) ? undefined : name;
      socket = tls.connect({ ...options, socket, host: name, servername, rejectUnauthorized: !insecure });
      this.#opening.add(socket.on('error', ignore));
      await once(socket, 'secureConnect');
    };
    try {
      await once(tcp.on('error', ignore), 'connect');
      if (proxy?.protocol === 'https:') {
        // kubectl checks a proxy against the cluster's own authority and server name, so both are accepted too.
        await secure(hostOf(proxy), {
          ...material,
          ca: material.ca && [material.ca, ...tls.getCACertificates()],
          checkServerIdentity: (host, peer) =>
            tls.checkServerIdentity(host, peer) && tls.checkServerIdentity(serverName ?? host, peer),
        });
      }
      if (proxy) await openTunnel(socket, proxy, server);
      if (secureContext) await secure(serverName ?? hostOf(server), { secureContext, ALPNProtocols: ['http/1.1'] });
      return socket;
    } catch (error) {
      socket.destroy();
      tcp.destroy();
      throw error;
    } finally {
      clearTimeout(timer);
      this.#opening.delete(socket);
    }
  }
}

// Errors reach whoever awaits the socket. This only keeps one that falls between two waits from ending the process.
function ignore(): void {}
