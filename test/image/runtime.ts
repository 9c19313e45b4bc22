import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';

export interface ContainerOptions {
  /** Replaces the image's default command, unless it is empty. */
  args: string[];
  /** `UID:GID`, in place of the image's own user. */
  user?: string;
  env: Record<string, string>;
  /** Folders of this machine, by where they appear. They are read-only. */
  mounts: Record<string, string>;
}

export interface Container {
  output(): string;
  exited: Promise<number | null>;
  /** Signals the container's PID 1. */
  signal(name: 'SIGTERM' | 'SIGKILL'): Promise<void>;
}

/**
 * Builds the image and runs it: read-only but for /tmp, with no capabilities, on this machine's network, and with the
 * entry point as PID 1.
 */
export interface Runtime {
  /** What a pass has shown, for the last line of output. */
  description: string;
  build(context: string, dockerfile: string): Promise<void>;
  start(options: ContainerOptions): Container;
  /** Removes the image. */
  close(): Promise<void>;
}

/** Runs a command that may take minutes, with its output on the terminal. */
export async function runAloud(command: string, args: string[]): Promise<void> {
  const [code] = await once(spawn(command, args, { stdio: ['ignore', 'inherit', 'inherit'] }), 'exit');
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} exited with ${code}`);
}

export function containerOf(child: ChildProcess, signal: Container['signal']): Container {
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream?.on('data', (text) => (output += text));
  return {
    output: () => output,
    exited: once(child, 'close').then(([code]) => code),
    signal: async (name) => (child.exitCode === null && child.signalCode === null ? signal(name) : undefined),
  };
}
