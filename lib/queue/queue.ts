/**
 * A key's priority, highest first. `fresh` is for live changes, `fan-out` for a change that many keys depend on, and
 * `backlog` for syncs, resyncs, schedules and new revisions.
 */
export const LANES = ['fresh', 'fan-out', 'backlog'] as const;
export type Lane = (typeof LANES)[number];

/** A change that wakes more keys than this, through one thing that they read, is a fan-out. */
export const FAN_OUT_ABOVE = 16;

export const LONGEST_DELAY_MS = 180 * 86_400_000;

export interface Job {
  /** `namespace/name`, or `name` for a cluster-scoped primary. Any text. */
  key: string;
  /** When the key was queued, in epoch milliseconds. */
  queuedAt: number;
  /** Calls back once if the lock may have been lost. */
  onLost(callback: () => void): void;
  /** False once the lock may have been lost. It checks a local deadline, so it is right even after a pause. */
  held(): boolean;
}

/** Resolves to the key's next timer in milliseconds, or to nothing for none. */
export type JobHandler = (job: Job) => Promise<number | undefined>;

export interface Worker {
  /** Takes no more jobs, and resolves when the running ones have ended. */
  close(): Promise<void>;
}

export interface QueueDepth {
  /** Keys that are ready to run, in all lanes. */
  waiting: number;
  active: number;
  /** Keys with a timer. */
  delayed: number;
}

/**
 * A queue of keys per function. A job is one call of the handler for a key. A timer adds its key again after a delay.
 *
 * - A key has one job at a time across all workers.
 * - Adds coalesce. Any adds during a job give exactly one more job. An add while a timer is set runs now.
 * - A job's result replaces the key's timer or clears it. Timers are clamped to `LONGEST_DELAY_MS`.
 * - A higher lane goes first, and due timers count as fresh. The lower lanes still drain while it keeps filling.
 * - Within a lane, namespaces take turns. A key's namespace is what stands before its first slash.
 * - No key is dropped: if its handler throws, or its worker dies however often, it runs again.
 */
export interface WorkQueue {
  /** Resolves once the queue has the keys. Rejects within seconds if the server is away. */
  add(functionName: string, keys: string[], lane: Lane): Promise<void>;
  work(functionName: string, concurrency: number, handler: JobHandler): Worker;
  depth(functionName: string): Promise<QueueDepth>;
  /** Frees all that is kept for a function that is gone. */
  drop(functionName: string): Promise<void>;
  close(): Promise<void>;
}
