// A key has two locks, and needs both. BullMQ's, kept here, expires: that hands a dead worker's key to another, and lets
// a run stop itself with no call to Redis. The store's never expires: each store call checks it atomically, which shuts
// out a run that was replaced, and one left behind tells the next run that the last was interrupted.
//
// BullMQ's own renewal keeps no deadline, so while Redis is away it cannot tell a job that its lock has run out.

/** A job's lock, as far as this process can tell. Once lost it stays lost, even if Redis still has it. */
export class JobLock {
  readonly jobId: string;
  readonly token: string;
  /** On the monotonic clock. Counted from before the command was sent, so it passes before Redis's own expiry. */
  deadline: number;
  #lost = false;
  #callbacks: (() => void)[] = [];

  constructor(jobId: string, token: string, deadline: number) {
    this.jobId = jobId;
    this.token = token;
    this.deadline = deadline;
  }

  held(): boolean {
    if (!this.#lost && performance.now() >= this.deadline) this.lose();
    return !this.#lost;
  }

  onLost(callback: () => void): void {
    if (this.held()) this.#callbacks.push(callback);
    else queueMicrotask(callback);
  }

  lose(): void {
    this.#lost = true;
    for (const callback of this.#callbacks.splice(0)) queueMicrotask(callback);
  }
}

/** Extends the locks, and resolves to the ids of the jobs whose locks are gone. */
type Extend = (jobIds: string[], tokens: string[]) => Promise<string[]>;

/** Keeps one worker's locks alive with one timer and one command, and gives each up when its deadline passes. */
export class JobLockRenewer {
  readonly #byKey = new Map<string, JobLock>();
  /** A little short of the lock's life, so that the holder hears of a loss before another worker can start. */
  readonly #safeForMs: number;
  readonly #renewMs: number;
  readonly #extend: Extend;
  #timer: NodeJS.Timeout | undefined;

  constructor(lockMs: number, renewMs: number, extend: Extend) {
    this.#safeForMs = lockMs * 0.95;
    this.#renewMs = renewMs;
    this.#extend = extend;
  }

  get size(): number {
    return this.#byKey.size;
  }

  /** `askedAt` is `performance.now()` from before the job was asked for. */
  track(key: string, jobId: string, token: string, askedAt: number): JobLock {
    // Only a Redis that has lost its data hands out a key that is still running.
    this.#byKey.get(key)?.lose();
    const lock = new JobLock(jobId, token, askedAt + this.#safeForMs);
    this.#byKey.set(key, lock);
    this.#timer ??= setTimeout(() => this.#renew(), this.#renewMs);
    return lock;
  }

  forget(key: string, lock: JobLock): void {
    if (this.#byKey.get(key) === lock) this.#byKey.delete(key);
  }

  close(): void {
    clearTimeout(this.#timer);
  }

  #renew(): void {
    this.#timer = undefined;
    const locks = [...this.#byKey.values()].filter((lock) => lock.held());
    if (locks.length === 0) return;
    const askedAt = performance.now();
    const wait = locks.reduce((least, { deadline }) => Math.min(least, deadline - askedAt), this.#renewMs);
    this.#timer = setTimeout(() => this.#renew(), Math.ceil(wait));

    const jobIds = locks.map((lock) => lock.jobId);
    const tokens = locks.map((lock) => lock.token);
    this.#extend(jobIds, tokens).then(
      (gone) => {
        for (const lock of locks) {
          if (gone.includes(lock.jobId)) lock.lose();
          else if (lock.held()) lock.deadline = askedAt + this.#safeForMs;
        }
      },
      // A renewal that fails changes nothing: each lock is lost at its deadline, unless a later one succeeds.
      () => {},
    );
  }
}
