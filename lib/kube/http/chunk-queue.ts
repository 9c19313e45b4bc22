const HIGH_WATER_BYTES = 1 << 16;
const DONE = { done: true, value: undefined } as const;

/**
 * A response body for one reader. While the reader is behind, the socket is not read.
 * Unlike a Readable, it hands over what arrived before a break, and only then throws.
 */
export class ChunkQueue implements AsyncIterableIterator<Uint8Array> {
  readonly #flow: { pause(): void; resume(): void };
  readonly #release: () => void;
  #chunks: Buffer[] = [];
  #size = 0;
  #ended = false;
  #failure?: { reason: unknown };
  #wake?: () => void;

  /** `release` is called once the reader is finished, for whatever reason. */
  constructor(flow: { pause(): void; resume(): void }, release: () => void) {
    this.#flow = flow;
    this.#release = release;
  }

  push(chunk: Buffer): void {
    if (this.#ended || chunk.length === 0) return;
    this.#chunks.push(chunk);
    if ((this.#size += chunk.length) >= HIGH_WATER_BYTES) this.#flow.pause();
    this.#wake?.();
  }

  end(error?: Error): void {
    this.#ended = true;
    if (error) this.#failure = { reason: error };
    this.#wake?.();
  }

  abort(reason: unknown): void {
    this.#failure = { reason };
    void this.return();
  }

  async next(): Promise<IteratorResult<Uint8Array>> {
    while (this.#chunks.length === 0 && !this.#ended) await new Promise<void>((wake) => (this.#wake = wake));
    const chunks = this.#chunks;
    if (chunks.length === 0) {
      this.#release();
      if (this.#failure) throw this.#failure.reason;
      return DONE;
    }
    // All that has arrived goes in one piece, so a busy watch is read in batches.
    const value = chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
    this.#chunks = [];
    this.#size = 0;
    if (!this.#ended) this.#flow.resume();
    return { done: false, value };
  }

  return(): Promise<IteratorResult<Uint8Array>> {
    this.#chunks = [];
    this.end();
    this.#release();
    return Promise.resolve(DONE);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}
