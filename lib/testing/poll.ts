import { inspect } from 'node:util';
import { pause } from '../base/clock.ts';
import { formatDuration } from '../base/duration.ts';

export type Truthy<T> = Exclude<T, false | 0 | '' | null | undefined>;

/** Ends a `poll` at once, since waiting cannot help. */
export class Hopeless extends Error {}

const LONGEST_INTERVAL_MS = 100;

/** Gives what `work` does, unless that takes too long. */
export async function inTime<T>(work: Promise<T>, what: string, timeoutMs: number): Promise<T> {
  const ended = Promise.allSettled([work]);
  await poll(() => ended, what, timeoutMs);
  return work;
}

/** Calls `check` until it gives a truthy value without throwing. A check that hangs still meets the deadline. */
export async function poll<T>(check: () => T | Promise<T>, what: string, timeoutMs: number): Promise<Truthy<T>> {
  const over = new AbortController();
  let last: unknown = new Error('No answer came');

  const attempts = async (): Promise<T | undefined> => {
    for (let interval = 5; !over.signal.aborted; interval = Math.min(interval * 2, LONGEST_INTERVAL_MS)) {
      try {
        last = await check();
        if (last) return last as T;
      } catch (error) {
        if (error instanceof Hopeless) throw error;
        last = error;
      }
      await pause(interval, over.signal);
    }
    return undefined;
  };
  const result = await Promise.race([attempts(), pause(timeoutMs, over.signal)]).finally(() => over.abort());
  if (result) return result as Truthy<T>;
  const seen = last instanceof Error ? last.message : `It last gave ${inspect(last)}`;
  throw new Error(`Waited ${formatDuration(timeoutMs)} for ${what}. ${seen}`);
}
