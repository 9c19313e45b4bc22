/** Throw it when a retry cannot help. It is recorded as a Warning Event, and the key waits for its next change. */
export class TerminalError extends Error {
  override name = 'TerminalError';
}
