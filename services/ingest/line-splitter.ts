import { watchError } from './failure.ts';

/** etcd stores 1.5 MiB an object by default, and JSON's escapes can make that six times longer. */
export const MAX_LINE_BYTES = 32 * 1024 * 1024;

const NEWLINE = 0x0a;
const NOTHING = Buffer.alloc(0);

/**
 * Cuts a byte stream into lines. It decodes whole lines only, so a chunk may end anywhere, even inside a character,
 * and a line that never ends is never seen. It holds at most `maxBytes` bytes, and throws as soon as a line passes
 * that.
 */
export class LineSplitter {
  readonly #maxBytes: number;
  /** The unfinished line is the first `#held` bytes. It is a copy, so tiny chunks cost no more than their bytes. */
  #buffer = NOTHING;
  #held = 0;

  constructor(maxBytes = MAX_LINE_BYTES) {
    this.#maxBytes = maxBytes;
  }

  push(chunk: Uint8Array, onLine: (line: string) => void): void {
    const bytes = Buffer.isBuffer(chunk) ? chunk : Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength);
    let start = 0;
    while (start < bytes.length) {
      const end = bytes.indexOf(NEWLINE, start);
      if (end === -1) return this.#hold(bytes, start, bytes.length);
      if (this.#held > 0) {
        this.#hold(bytes, start, end);
        const line = this.#buffer.toString('utf8', 0, this.#held);
        this.#buffer = NOTHING;
        this.#held = 0;
        onLine(line);
      } else if (end > start) {
        this.#check(end - start);
        onLine(bytes.toString('utf8', start, end));
      }
      start = end + 1;
    }
  }

  #hold(bytes: Buffer, start: number, end: number): void {
    const size = this.#held + end - start;
    this.#check(size);
    if (size > this.#buffer.length) {
      const grown = Buffer.allocUnsafe(Math.min(this.#maxBytes, size * 2));
      this.#buffer.copy(grown, 0, 0, this.#held);
      this.#buffer = grown;
    }
    this.#held += bytes.copy(this.#buffer, this.#held, start, end);
  }

  #check(size: number): void {
    if (size <= this.#maxBytes) return;
    throw watchError(
      'oversized',
      `a line of the watch is longer than the limit of ${this.#maxBytes} bytes. No API server stores such an object: check the proxies in between`,
    );
  }
}
