import { mkdir, rm } from 'node:fs/promises';
import { ensurePrograms } from '../../infra/toolchain/programs.ts';
import {
  freePort,
  retryPortRace,
  scratchFolder,
  startServer,
  type ServerProcess,
} from '../../lib/control-plane/server-process.ts';

export { freePort };

export interface TestServer {
  url: string;
  port: number;
  dir: string;
  /** Of the latest process: it changes with `start`. */
  readonly pid: number;
  /** SIGKILL. Its folder stays. */
  kill(): Promise<void>;
  /** Starts it again on the same port, killing it first if need be. `wipe` empties its folder. */
  start(options?: { wipe?: boolean }): Promise<void>;
  stop(): Promise<void>;
}

/** A Redis that saves nothing unless `args` or a SAVE command tell it to. */
export function startRedis({ args = [] }: { args?: string[] } = {}): Promise<TestServer> {
  return start('redis-server', 'redis', 'Ready to accept connections', (port, dir) => [
    ...['--bind', '127.0.0.1', '--port', String(port), '--dir', dir, '--save', ''],
    ...args,
  ]);
}

/** A NATS server with JetStream. */
export function startNats({ args = [] }: { args?: string[] } = {}): Promise<TestServer> {
  return start('nats-server', 'nats', 'Server is ready', (port, dir) => [
    ...['--addr', '127.0.0.1', '--port', String(port), '--jetstream', '--store_dir', dir],
    ...args,
  ]);
}

/** Three clustered NATS servers with JetStream. */
export async function startNatsCluster(): Promise<TestServer[]> {
  const routes = [];
  for (let node = 0; node < 3; node++) routes.push(`nats://127.0.0.1:${await freePort()}`);
  const cluster = ['--cluster_name', 'test', '--routes', routes.join()];
  return Promise.all(
    routes.map((own, node) => startNats({ args: [...cluster, '--name', `n${node}`, '--cluster', own] })),
  );
}

async function start(
  name: 'redis-server' | 'nats-server',
  scheme: string,
  readyLine: string,
  argsFor: (port: number, dir: string) => string[],
): Promise<TestServer> {
  const program = (await ensurePrograms([name]))[name];
  const scratch = await scratchFolder(scheme);
  const dir = scratch.path;
  let server: ServerProcess;
  const launch = async (port: number): Promise<number> => {
    server = await startServer({ program, args: argsFor(port, dir), ready: (output) => output.includes(readyLine) });
    return port;
  };
  const port = await retryPortRace(async () => launch(await freePort())).catch(async (error) => {
    await scratch.remove();
    throw error;
  });

  return {
    url: `${scheme}://127.0.0.1:${port}`,
    port,
    dir,
    get pid() {
      return server.pid;
    },
    kill: () => server.kill(),
    async start({ wipe = false } = {}) {
      await server.kill();
      if (wipe) {
        await rm(dir, { recursive: true });
        await mkdir(dir, { mode: 0o700 });
      }
      await retryPortRace(() => launch(port));
    },
    async stop() {
      await server.kill();
      await scratch.remove();
    },
  };
}
