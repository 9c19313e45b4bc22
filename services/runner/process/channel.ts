import type { Duplex } from 'node:stream';

const MAX_MESSAGE_CHARS = 256 * 1024 * 1024;

/** JSON lines over a socket. The messages of one turn of the event loop leave in one write. */
export class Channel<In, Out> {
  readonly #socket: Duplex;
  #outgoing = '';
  #scheduled = false;

  /** `onGarbage` means that the other end wrote something else than messages; nothing is read after it. */
  constructor(socket: Duplex, onMessage: (message: In) => void, onGarbage: () => void) {
    this.#socket = socket;
    let partial = '';
    const giveUp = (): void => {
      socket.destroy();
      onGarbage();
    };
    // The socket closes after an error, and each end acts on that.
    socket.on('error', () => {});
    socket.setEncoding('utf8');
    socket.on('data', (chunk: string) => {
      let start = 0;
      for (let end; (end = chunk.indexOf('\n', start)) !== -1; start = end + 1) {
        let message: In;
        try {
          message = JSON.parse(partial + chunk.slice(start, end)) as In;
        } catch {
          return giveUp();
        }
        if (message === null) return giveUp();
        partial = '';
        onMessage(message);
      }
      partial += chunk.slice(start);
      if (partial.length > MAX_MESSAGE_CHARS) giveUp();
    });
  }

  /** Throws, and sends nothing, when the message cannot be written as JSON. */
  send(message: Out): void {
    this.#outgoing += JSON.stringify(message) + '\n';
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(this.#flushScheduled);
  }

  flush(): void {
    if (this.#outgoing && this.#socket.writable) this.#socket.write(this.#outgoing);
    this.#outgoing = '';
  }

  /** How much the other end has yet to take. */
  get backlog(): number {
    return this.#outgoing.length + this.#socket.writableLength;
  }

  readonly #flushScheduled = (): void => {
    this.#scheduled = false;
    this.flush();
  };
}
