import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** Milliseconds on the machine's monotonic clock, which every process shares. */
export const now = (): number => Number(process.hrtime.bigint() / 1000n) / 1000;

/** A state of an object. With neither field, it was absent. */
export interface Seen {
  uid?: string;
  version?: number;
}

export type Step =
  | { type: 'start'; handler: 'reconcile' | 'finalize'; uid: string; generation: number }
  | { type: 'read'; object: string; sentAt: number; seen: Seen }
  /** Recorded once it is acknowledged. A deletion has a UID and no version. */
  | { type: 'write'; object: string; sentAt: number; seen: Seen }
  /** What the run is about to put into its child. */
  | { type: 'answer'; answer: string }
  | { type: 'aborted' }
  | { type: 'end'; error?: string };

/** One line of a function process's own file. */
export type Line = Step & { at: number; run: string; key: string; replica: number };

export interface Run {
  id: string;
  /** `function/name` */
  key: string;
  replica: number;
  start: number;
  /** When it returned or was told to abort. If its process died first, its last sign of life. */
  end: number;
  lines: Line[];
}

export function runsOf(lines: Line[]): Run[] {
  const runs = [...Map.groupBy(lines, ({ run }) => run)].map(([id, lines]) => {
    const { key, replica, at: start } = lines[0]!;
    const last = lines.find(({ type }) => type === 'aborted' || type === 'end') ?? lines.at(-1)!;
    return { id, key, replica, start, end: last.at, lines };
  });
  return runs.sort((a, b) => a.start - b.start);
}

export function readRuns(dir: string): Run[] {
  const files = readdirSync(dir).filter((name) => name.endsWith('.records'));
  // What follows the last newline is still being written.
  const lines = files.flatMap((name) => readFileSync(join(dir, name), 'utf8').split('\n').slice(0, -1));
  return runsOf(lines.map((line) => JSON.parse(line)));
}
