/** A job's lock, as far as this process can tell. Once lost it stays lost, even if Redis still has it. */
export class Lock {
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
export class LockKeeper {
  readonly #byKey = new Map<string, Lock>();
  /** A little short of the lock's life, so that the holder hears of a loss before a peer can start. */
  readonly #trustMs: number;
  readonly #renewMs: number;
  readonly #extend: Extend;
  #timer: NodeJS.Timeout | undefined;

  constructor(lockMs: number, renewMs: number, extend: Extend) {
    this.#trustMs = lockMs * 0.95;
    this.#renewMs = renewMs;
    this.#extend = extend;
  }

  get size(): number {
    return this.#byKey.size;
  }

  /** `askedAt` is `performance.now()` from before the job was asked for. */
  keep(key: string, jobId: string, token: string, askedAt: number): Lock {
    // Only a Redis that has lost its data hands out a key that is still running.
    this.#byKey.get(key)?.lose();
    const lock = new Lock(jobId, token, askedAt + this.#trustMs);
    this.#byKey.set(key, lock);
    this.#timer ??= setTimeout(() => this.#renew(), this.#renewMs);
    return lock;
  }

  forget(key: string, lock: Lock): void {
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
          else if (lock.held()) lock.deadline = askedAt + this.#trustMs;
        }
      },
      // The deadlines decide.
      () => {},
    );
  }
}
