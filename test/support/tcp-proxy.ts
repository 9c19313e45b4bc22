import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

export interface TcpProxy {
  port: number;
  /** Resets every open connection. */
  cut(): void;
  /** While on, new connections are reset at once. Open ones are left alone. */
  refuse(on: boolean): void;
  /** While on, nothing passes either way, not even a FIN. What was held back arrives afterwards. */
  stall(on: boolean): void;
  stop(): Promise<void>;
}

/** A loopback proxy that injects network faults in front of a real server. */
export async function startTcpProxy(targetPort: number): Promise<TcpProxy> {
  const sockets = new Set<Socket>();
  let refusing = false;
  let stalled = false;
  const heldBack: (() => void)[] = [];
  const pass = (step: () => void): void => void (stalled ? heldBack.push(step) : step());
  // Node cannot reset a socket that is still connecting or is already sending its FIN.
  const reset = (socket: Socket): void =>
    void (socket.connecting || socket.writableEnded || socket.destroyed ? socket.destroy() : socket.resetAndDestroy());

  const forward = (from: Socket, to: Socket): void => {
    sockets.add(from);
    from.on('data', (chunk) => {
      if (stalled) from.pause();
      pass(() => (to.write(chunk) ? from.resume() : from.pause()));
    });
    to.on('drain', () => from.resume());
    from.on('end', () => pass(() => to.end()));
    from.on('error', () => pass(() => reset(to)));
    from.on('close', () => sockets.delete(from));
  };

  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    if (refusing) return reset(client.on('error', () => {}));
    const upstream = connect({ host: '127.0.0.1', port: targetPort, allowHalfOpen: true, noDelay: true });
    forward(client, upstream);
    forward(upstream, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const cut = (): void => {
    heldBack.length = 0;
    sockets.forEach(reset);
  };
  return {
    port: (server.address() as AddressInfo).port,
    cut,
    refuse: (on) => void (refusing = on),
    stall(on) {
      stalled = on;
      if (!on) for (const step of heldBack.splice(0)) step();
    },
    async stop() {
      const closed = new Promise((resolve) => server.close(resolve));
      cut();
      await closed;
    },
  };
}
