import type { Clock } from '../../lib/base/clock.ts';
import { formatDuration } from '../../lib/base/duration.ts';
import type { ApiRequest, KubeClient } from '../../lib/kube/types.ts';
import { watchError, type WatchError } from './failure.ts';
import { SilenceTimer } from './silence.ts';

/** One request and its answer. It fails when the server falls silent, and never outlives `close` or the signal. */
export class ApiCall {
  readonly silence: SilenceTimer;
  readonly #client: KubeClient;
  readonly #parent: AbortSignal;
  readonly #controller = new AbortController();
  readonly #abort = (): void => this.#controller.abort();
  #alarm: (() => WatchError) | undefined;
  #timedOut: WatchError | undefined;

  constructor(client: KubeClient, clock: Clock, signal: AbortSignal) {
    this.#client = client;
    this.#parent = signal;
    this.silence = new SilenceTimer(clock, () => {
      this.#timedOut = this.#alarm?.();
      this.#abort();
    });
    if (signal.aborted) this.#abort();
    signal.addEventListener('abort', this.#abort);
  }

  open(request: ApiRequest, silenceMs: number): Promise<AsyncIterable<Uint8Array>> {
    this.expect(silenceMs, () => watchError('silence', `the server sent nothing for ${formatDuration(silenceMs)}`));
    return this.#client.stream({ ...request, signal: this.#controller.signal });
  }

  /** From now on, the call fails with `alarm()` if the server is silent for `withinMs`. */
  expect(withinMs: number, alarm: () => WatchError): void {
    this.#alarm = alarm;
    this.silence.start(withinMs);
  }

  /** The whole answer. */
  async text(request: ApiRequest, silenceMs: number, maxBytes: number): Promise<string> {
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of await this.open(request, silenceMs)) {
      this.silence.heard();
      size += chunk.length;
      if (size > maxBytes) throw watchError('oversized', `a page is larger than the limit of ${maxBytes} bytes`);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks, size).toString();
  }

  /** The error to report. After a silence the request throws only an abort, so give the silence instead. */
  cause(error: unknown): unknown {
    return this.#timedOut ?? error;
  }

  close(): void {
    this.silence.stop();
    this.#parent.removeEventListener('abort', this.#abort);
    this.#abort();
  }
}
