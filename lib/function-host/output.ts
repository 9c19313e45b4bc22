import type { Readable } from 'node:stream';

const MAX_LINE_CHARS = 8192;
const LINES_PER_SECOND = 1000;

/** Calls back with each line that is not blank, redacted. The excess of a long line is dropped as it arrives. */
export function readLines(stream: Readable, redact: (text: string) => string, onLine: (line: string) => void): void {
  let partial = '';
  const take = (chunk: string): void => {
    const lines = chunk.split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop()!.slice(0, MAX_LINE_CHARS + 1);
    const bounded = lines.map((line) =>
      line.length > MAX_LINE_CHARS ? `${line.slice(0, MAX_LINE_CHARS)}… (cut)` : line,
    );
    // Together, so that a value of several short lines is found too.
    for (const line of redact(bounded.join('\n')).split('\n')) if (line.trimEnd()) onLine(line.trimEnd());
  };
  stream.setEncoding('utf8');
  stream.on('data', take);
  stream.on('end', () => take('\n'));
  stream.on('error', () => take('\n'));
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
