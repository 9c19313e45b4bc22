import type { Readable } from 'node:stream';

const MAX_LINE_CHARS = 8192;
const LINES_PER_SECOND = 1000;

/** Calls back with each line that is not blank. The excess of a long line is dropped as it arrives. */
export function readLines(stream: Readable, onLine: (line: string) => void): void {
  let line = '';
  const finish = (): void => {
    const text = line.length > MAX_LINE_CHARS ? `${line.slice(0, MAX_LINE_CHARS)}… (cut)` : line.trimEnd();
    line = '';
    if (text) onLine(text);
  };
  stream.setEncoding('utf8');
  stream.on('data', (chunk: string) => {
    chunk.split('\n').forEach((piece, index) => {
      if (index > 0) finish();
      line += piece.slice(0, MAX_LINE_CHARS + 1 - line.length);
    });
  });
  stream.on('end', finish);
  stream.on('error', finish);
}

/** Keeps a function that prints in a loop from drowning the platform's log. */
export class LineBudget {
  #since = 0;
  #lines = 0;
  readonly #onExceeded: (limit: number) => void;

  constructor(onExceeded: (limit: number) => void) {
    this.#onExceeded = onExceeded;
  }

  take(): boolean {
    const now = performance.now();
    if (now - this.#since >= 1000) {
      this.#since = now;
      this.#lines = 0;
    }
    if (++this.#lines === LINES_PER_SECOND + 1) this.#onExceeded(LINES_PER_SECOND);
    return this.#lines <= LINES_PER_SECOND;
  }
}
