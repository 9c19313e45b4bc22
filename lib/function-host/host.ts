import { systemClock } from '../base/clock.ts';
import type { ForeignSpan } from '../telemetry/foreign-span.ts';
import type { Logger } from '../base/log.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import { FunctionProcess, type Run } from './function-process.ts';
import type { Bundle, FunctionHost, Invocation, Outcome, RunningInvocation } from './types.ts';

export { functionEnv } from './env.ts';

const TIMINGS = {
  /** How often a busy process is pinged and its memory read. */
  tickMs: 200,
  /** For the function's module to load. */
  loadMs: 30_000,
  /** For a process to answer after a run's timeout. */
  answerMs: 3000,
  /** For a process to answer while it holds up other runs. */
  blockedMs: 10_000,
  /** Between SIGTERM and SIGKILL. */
  stopMs: 5000,
  /** How long the process for suspects waits for another. */
  lingerMs: 2000,
  /** After a failed start, runs fail in the same way for this long, so that a backlog starts no process per key. */
  restartMs: 1000,
};
export type Timings = typeof TIMINGS;

/** A handler that never returns holds its memory for ever. At this many, the process is replaced. */
const MAX_ABANDONED = 100;

export interface HostOptions {
  name: string;
  bundle: Bundle;
  /** The whole environment of the process. */
  env: Record<string, string | undefined>;
  /** The Secrets behind `env`, whose values are kept out of all that the process reports. */
  secrets?: unknown[];
  /** Caps the heap and, on Linux, all that the process holds beyond Node's own needs. */
  memoryMb?: number;
  idleTimeoutMs: number;
  log: Logger;
  telemetry: Pick<Telemetry, 'coldStart'>;
  onSpans?: (spans: ForeignSpan[]) => void;
  timings?: Partial<Timings>;
}

/** Where runs of one sort go: a process at a time, started on demand. */
interface Lane {
  readonly idleMs: number;
  readonly maxAbandoned: number;
  process?: FunctionProcess;
  cancelIdle?: () => void;
}

export function createFunctionHost(options: HostOptions): FunctionHost {
  const timings = { ...TIMINGS, ...options.timings };
  const processes = new Set<FunctionProcess>();
  const shared: Lane = { idleMs: options.idleTimeoutMs, maxAbandoned: MAX_ABANDONED };
  const isolated: Lane = { idleMs: Math.min(timings.lingerMs, options.idleTimeoutMs), maxAbandoned: 1 };
  /** Those that wait for their turn, in order of arrival. */
  const suspects = new Set<Run>();
  let isolating = false;
  let failedStart: { outcome: Outcome; until: number } | undefined;
  let lastId = 0;
  let closed = false;

  function start(lane: Lane): FunctionProcess {
    const process: FunctionProcess = new FunctionProcess(options, timings, {
      idle() {
        if (!process.alive || closed) return;
        if (lane.process !== process) return void process.stop();
        lane.cancelIdle = systemClock.after(lane.idleMs, () => void process.stop());
      },
      failedToStart(outcome) {
        failedStart = { outcome, until: performance.now() + timings.restartMs };
      },
      gone() {
        processes.delete(process);
        if (lane.process !== process) return;
        lane.cancelIdle?.();
        lane.process = undefined;
      },
    });
    processes.add(process);
    return process;
  }

  function place(run: Run, lane: Lane): void {
    if (closed) return run.settle({ type: 'aborted' });
    if (!lane.process?.alive || lane.process.abandoned >= lane.maxAbandoned) {
      if (failedStart && performance.now() < failedStart.until) return run.settle(failedStart.outcome);
      // One that still has runs is stopped when they end.
      if (lane.process?.running === 0) void lane.process.stop();
      lane.process = start(lane);
    }
    lane.cancelIdle?.();
    lane.process.add(run);
  }

  function nextSuspect(): void {
    const [next] = suspects;
    isolating = next !== undefined;
    if (!next) return;
    suspects.delete(next);
    void next.outcome.then(nextSuspect);
    place(next, isolated);
  }

  return {
    invoke(invocation: Invocation): RunningInvocation {
      const { promise: outcome, resolve: settle } = Promise.withResolvers<Outcome>();
      const run: Run = { id: ++lastId, invocation, outcome, settle };
      if (invocation.isolate) {
        suspects.add(run);
        if (!isolating) nextSuspect();
      } else place(run, shared);
      return {
        outcome,
        abort(reason) {
          if (run.process) return run.process.abort(run, reason);
          suspects.delete(run);
          settle({ type: 'aborted' });
        },
      };
    },
    get processes() {
      return processes.size;
    },
    async close() {
      closed = true;
      shared.cancelIdle?.();
      isolated.cancelIdle?.();
      await Promise.all([...processes].map((process) => process.stop()));
    },
  };
}
