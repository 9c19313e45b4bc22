import { spawn, type SpawnOptions } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { waitFor } from './wait.ts';

export interface ProcessGroup {
  pid: number;
  /** All that it has printed so far, on both streams. */
  output(): string;
  /** Waits for a match in its output. Throws if it ends without one. */
  printed(pattern: RegExp): Promise<RegExpExecArray>;
  /** Signals the whole group, as a terminal does. */
  signal(signal: NodeJS.Signals): void;
  /** The exit code, once every process that shares its output has ended. */
  closed: Promise<number | null>;
}

/** Starts a command as a shell starts a job. Whatever is left of it is killed when the test ends. */
export function startProcessGroup(command: string, args: string[], options: SpawnOptions = {}): ProcessGroup {
  const child = spawn(command, args, { ...options, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
  let output = '';
  let ended = false;
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (output += text));
  const closed = new Promise<number | null>((resolve, reject) => child.once('close', resolve).once('error', reject));
  child.once('close', () => (ended = true));

  const signal = (name: NodeJS.Signals): void => {
    try {
      if (!ended) process.kill(-child.pid!, name);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
    }
  };
  onTestFinished(() => signal('SIGKILL'));
  return {
    pid: child.pid!,
    output: () => output,
    async printed(pattern) {
      await waitFor(() => ended || pattern.test(output), { timeout: 100_000 }).catch(() => {});
      const match = pattern.exec(output);
      if (!match) throw new Error(`${command} did not print ${pattern}. Its output:\n${output}`);
      return match;
    },
    signal,
    closed,
  };
}

export function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
    // A container's first process may never collect the dead.
    return process.platform !== 'linux' || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
