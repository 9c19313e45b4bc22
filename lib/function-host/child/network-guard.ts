// Keeps a function that is being planned from reaching other systems by accident. It is no sandbox: files, DNS
// queries and native addons pass, and so does code that means to get round it.
import { AsyncLocalStorage } from 'node:async_hooks';
import childProcess from 'node:child_process';
import dgram from 'node:dgram';
import { syncBuiltinESMExports } from 'node:module';
import net from 'node:net';
import workerThreads from 'node:worker_threads';
import { BLOCKED } from '../dry-run.ts';
import { describeThrown } from './stacks.ts';

/** Calls a handler. At its first attempt, `onBlocked` is called and the promise rejects, whatever the handler catches. */
export type Guarded = <T>(call: () => Promise<T>, onBlocked: (reason: string) => void) => Promise<T>;

interface Handler {
  stop(error: Error): void;
  /** A run that was over made an attempt meanwhile, as a shared client does when it reconnects. */
  beside?: Error;
}

export function guardNetwork(): Guarded {
  const context = new AsyncLocalStorage<Handler>();
  const running = new Set<Handler>();
  /** An attempt by the module itself, on which any run may depend. */
  let outsideRuns: Error | undefined;

  block((what) => {
    const error = new Error(`${what} ${BLOCKED}.`);
    const handler = context.getStore();
    if (!handler) outsideRuns ??= error;
    if (handler && running.delete(handler)) handler.stop(error);
    else for (const other of running) other.beside = error;
    return error;
  });

  return async (call, onBlocked) => {
    if (outsideRuns) throw outsideRuns;
    const { promise: blocked, reject } = Promise.withResolvers<never>();
    const handler: Handler = { stop: (error) => (reject(error), onBlocked(error.message)) };
    running.add(handler);
    try {
      const result = await Promise.race([blocked, context.run(handler, call)]);
      if (outsideRuns) throw outsideRuns;
      return result;
    } catch (error) {
      const { message } = describeThrown(error);
      if (!handler.beside || message.includes(BLOCKED)) throw error;
      throw new Error(`${message.replace(/\.$/, '')}. ${handler.beside.message}`, { cause: error });
    } finally {
      running.delete(handler);
    }
  };
}

function block(refuse: (what: string) => Error): void {
  const replace = (holder: object, names: string[], what: string): void => {
    function blocked(): never {
      throw refuse(what);
    }
    for (const name of names) Object.assign(holder, { [name]: blocked });
  };
  // TLS, HTTP, fetch and database drivers all end up here. It fails as a real connection would: a moment later.
  net.Socket.prototype.connect = function (this: net.Socket, ...args: unknown[]) {
    const error = refuse(`A connection to ${addressIn(args.flat())}`);
    Object.assign(this, { connecting: true });
    setImmediate(() => this.destroy(error));
    return this;
  };
  replace(net.Server.prototype, ['listen'], 'Listening on a socket');
  replace(dgram.Socket.prototype, ['bind', 'connect', 'send'], 'A UDP socket');
  replace(childProcess.ChildProcess.prototype, ['spawn'], 'A child process');
  replace(childProcess, ['spawnSync', 'execSync', 'execFileSync'], 'A child process');
  replace(process, ['execve'], 'Another program');
  // A thread has its own copy of all of the above.
  replace(workerThreads, ['Worker'], 'A worker thread');
  syncBuiltinESMExports();
}

function addressIn([first, second]: unknown[]): string {
  if (typeof first === 'string' && Number.isNaN(Number(first))) return first;
  const given = typeof first === 'object' ? first : { port: first, host: typeof second === 'string' ? second : '' };
  const { path, host, port } = (given ?? {}) as { path?: string; host?: string; port?: number };
  return path || `${host || 'localhost'}:${port}`;
}
