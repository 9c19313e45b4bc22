import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { startNats, startRedis, type TestServer } from './servers.ts';
import { waitFor } from './wait.ts';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
/** Under Vitest, the build that build.ts has made. Otherwise the source. */
export const MAIN = resolve(ROOT, process.env.TEST_MAIN || 'services/cli/main.ts');
export const TSC = join(ROOT, 'node_modules/@typescript/native/bin/tsc');
export const WIDGET = join(ROOT, 'functions/widget');

export const MODES = ['embedded', 'redis', 'nats'] as const;
/** Between them, both stores and both ways of an event. `redis` has the store of one and the way of the other. */
export const UNLIKE_MODES = ['embedded', 'nats'] as const;
export type Mode = (typeof MODES)[number];

export interface Launched {
  pid: number;
  /** Its JSON log lines so far. */
  logs: any[];
  stdout(): string;
  stderr(): string;
  /** The exit code, or null after a signal. */
  exited: Promise<number | null>;
  running(): boolean;
  signal(name: NodeJS.Signals): void;
  /** Sends the signal and waits for the exit. */
  stop(name?: NodeJS.Signals): Promise<number | null>;
}

export interface Instance extends Launched {
  url: string;
}

export interface LaunchOptions {
  env?: Record<string, string>;
  cwd?: string;
  /** Another checkout's `MAIN`. */
  main?: string;
}

const alive = new Set<ChildProcess>();
process.on('exit', killLaunched);

export function killLaunched(): void {
  for (const child of alive) child.kill('SIGKILL');
}

/** The variable for a process of this same Node: these options, and those that node-snapshot.ts has for a quick start. */
export function nodeOptions(own?: string): { NODE_OPTIONS?: string } {
  const all = [process.env.TEST_NODE_OPTIONS, own].filter(Boolean);
  return all.length > 0 ? { NODE_OPTIONS: all.join(' ') } : {};
}

/** Starts the command line. It sees neither the user's kubeconfig nor their settings. */
export function launch(args: string[], { env = {}, cwd, main = MAIN }: LaunchOptions = {}): Launched {
  const { PATH, NODE_COMPILE_CACHE = join(ROOT, '.cache/compile'), KUBEBUILDER_ASSETS } = process.env;
  const base = { PATH, NODE_COMPILE_CACHE, KUBEBUILDER_ASSETS, HOME: join(ROOT, '.cache/no-home') };
  const child = spawn(process.execPath, [main, ...args], {
    cwd,
    env: { ...base, ...env, ...nodeOptions(env.NODE_OPTIONS) },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const logs: any[] = [];
  const output = { stdout: '', stderr: '' };
  createInterface(child.stdout).on('line', (line) => {
    output.stdout += `${line}\n`;
    if (line.startsWith('{"level"')) logs.push(JSON.parse(line));
  });
  child.stderr.on('data', (chunk) => (output.stderr += chunk));
  alive.add(child);
  let running = true;
  const exited = once(child, 'close').then(([code]) => {
    running = false;
    alive.delete(child);
    return code;
  });
  return {
    pid: child.pid!,
    logs,
    stdout: () => output.stdout,
    stderr: () => output.stderr,
    exited,
    running: () => running,
    signal: (name) => void child.kill(name),
    stop: (name = 'SIGTERM') => (child.kill(name), exited),
  };
}

/** Runs a command to its end. */
export async function cli(
  args: string[],
  options?: LaunchOptions,
): Promise<{ code: number | null; stdout: string; stderr: string }> {
  const launched = launch(args, options);
  return { code: await launched.exited, stdout: launched.stdout(), stderr: launched.stderr() };
}

/** Starts `run`, `dev` or `serve` on a free port, and waits until it is ready. */
export async function startEvenkeel(args: string[], options?: LaunchOptions): Promise<Instance> {
  const launched = launch([...args, ...(args.includes('--listen') ? [] : ['--listen', '127.0.0.1:0'])], options);
  const ready = (): any => launched.logs.find(({ msg }) => msg === 'ready');
  await waitFor(() => ready() || !launched.running(), { what: 'evenkeel to be ready' });
  if (!ready()) throw new Error(`evenkeel exited:\n${launched.stderr()}\n${launched.stdout()}`);
  return { ...launched, url: ready().url };
}

export interface Backends {
  redis: TestServer;
  nats: TestServer;
  /** The flags for a mode, under a new prefix unless one is given. */
  flags(mode: Mode, prefix?: string): string[];
  stop(): Promise<void>;
}

export async function startBackends(): Promise<Backends> {
  const [redis, nats] = await Promise.all([startRedis(), startNats()]);
  let made = 0;
  return {
    redis,
    nats,
    flags: (mode, prefix = `test-${++made}`) =>
      mode === 'embedded'
        ? []
        : ['--redis', redis.url, '--prefix', prefix, ...(mode === 'nats' ? ['--nats', nats.url] : [])],
    stop: async () => void (await Promise.all([redis.stop(), nats.stop()])),
  };
}

/** Writes files under a folder, and returns the folder. */
export async function writeFiles(dir: string, files: Record<string, string>): Promise<string> {
  for (const [name, text] of Object.entries(files)) {
    await mkdir(dirname(join(dir, name)), { recursive: true });
    await writeFile(join(dir, name), text);
  }
  return dir;
}
