import type { Subprocess, SubprocessListener } from './subprocess.ts';

const DEAF: SubprocessListener = { onMessage() {}, onOutput() {}, onGone() {} };

/** A process that was started ahead of its work, since Node takes longer to start than most functions take to load. */
export class WaitingProcess {
  #subprocess: Subprocess | undefined;
  readonly #timer: NodeJS.Timeout | undefined;

  /** It is killed after `waitMs`, or if it does anything meanwhile, which its taker would then have missed. */
  constructor(start: (listener: SubprocessListener) => Subprocess, waitMs?: number) {
    const discard = (): void => this.discard();
    this.#subprocess = start({ onMessage: discard, onOutput: discard, onGone: discard });
    if (waitMs !== undefined) this.#timer = setTimeout(discard, waitMs).unref();
  }

  /** The first caller gets it, if it is still there. */
  take(listener: SubprocessListener): Subprocess | undefined {
    const subprocess = this.#subprocess;
    this.#subprocess = undefined;
    clearTimeout(this.#timer);
    return subprocess?.alive ? subprocess.handTo(listener) : undefined;
  }

  discard(): void {
    this.take(DEAF)?.kill('was not needed');
  }
}
