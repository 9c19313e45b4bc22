// Written on undici's low-level handler interface. Its `request` and `fetch` make a stream for each response, and have
// no hook just before the first byte goes out, which is where a run checks that it still has its lock.
import { pipeline, Readable } from 'node:stream';
import { promisify } from 'node:util';
import { constants, createGunzip, gunzip } from 'node:zlib';
import type { Dispatcher } from 'undici';
import { ApiError } from '../api-error.ts';
import { ChunkQueue } from './chunk-queue.ts';
import { networkFailure, unanswered } from './failures.ts';
import type { Deadline } from './deadline.ts';
import type { HttpRequest, HttpResponse } from './types.ts';

const MAX_BODY_BYTES = 256 << 20;
/** A Status may quote the object that it refuses, so this is above the largest object. */
const MAX_ERROR_BYTES = 4 << 20;
const inflate = promisify(gunzip);

/** Sends one request, once. `peer` names the server in errors. */
export function send(pool: Dispatcher, deadline: Deadline, peer: string, outgoing: HttpRequest): Promise<HttpResponse> {
  return new Promise((resolve, reject) => {
    const handler = new ResponseHandler(deadline, peer, outgoing, resolve, reject);
    deadline.onStop = (reason) => handler.fail(reason);
    if (deadline.stopped) handler.fail(deadline.reason);
    else
      pool.dispatch(
        { method: outgoing.method, path: outgoing.path, headers: outgoing.headers, body: outgoing.body },
        handler,
      );
  });
}

class ResponseHandler implements Dispatcher.DispatchHandler {
  readonly #deadline: Deadline;
  readonly #peer: string;
  readonly #outgoing: HttpRequest;
  readonly #resolve: (answer: HttpResponse) => void;
  readonly #reject: (reason: unknown) => void;
  readonly #chunks: Buffer[] = [];
  #controller?: Dispatcher.DispatchController;
  #queue?: ChunkQueue;
  #code = 0;
  #headers: HttpResponse['headers'] = {};
  #size = 0;
  #over = false;

  constructor(
    deadline: Deadline,
    peer: string,
    outgoing: HttpRequest,
    resolve: (answer: HttpResponse) => void,
    reject: (reason: unknown) => void,
  ) {
    this.#deadline = deadline;
    this.#peer = peer;
    this.#outgoing = outgoing;
    this.#resolve = resolve;
    this.#reject = reject;
  }

  fail(reason: unknown): void {
    this.#queue?.abort(reason);
    this.#reject(reason);
    this.#hangUp();
  }

  /** The connection is open and nothing is written yet: the last moment at which a request can be held back. */
  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#over) return controller.abort(new Error('abandoned'));
    try {
      this.#outgoing.beforeSend?.();
    } catch (error) {
      this.#deadline.stop(error);
    }
  }

  onResponseStart(controller: Dispatcher.DispatchController, code: number, headers: HttpResponse['headers']): void {
    if (code < 200) return;
    this.#code = code;
    this.#headers = headers;
    if (!this.#outgoing.streaming || code >= 300) return;
    const queue = (this.#queue = new ChunkQueue(controller, () => {
      this.#hangUp();
      this.#deadline.release();
    }));
    const chunks = headers['content-encoding'] === 'gzip' ? this.#inflated(queue) : queue;
    this.#resolve({ code, headers, text: '', chunks });
  }

  onResponseData(_controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (this.#queue) return this.#queue.push(chunk);
    this.#chunks.push(chunk);
    this.#size += chunk.length;
    if (this.#code >= 300 && this.#size > MAX_ERROR_BYTES) {
      this.#hangUp();
      this.#deliver();
    } else if (this.#size > MAX_BODY_BYTES) {
      this.fail(unanswered('ResponseTooLarge', `The answer from ${this.#peer} is over 256 MiB. Ask for it in pages.`));
    }
  }

  onResponseEnd(): void {
    if (this.#over) return;
    this.#over = true;
    if (this.#queue) this.#queue.end();
    else this.#deliver();
  }

  onResponseError(_controller: Dispatcher.DispatchController, error: Error): void {
    if (this.#over) return;
    this.#over = true;
    if (this.#queue) this.#queue.end(networkFailure(this.#peer, error));
    // A refusal that was cut short is still a refusal, and its code says what to do.
    else if (this.#code >= 300) this.#deliver();
    else this.#reject(networkFailure(this.#peer, error));
  }

  #hangUp(): void {
    if (this.#over) return;
    this.#over = true;
    this.#controller?.abort(new Error('abandoned'));
  }

  #deliver(): void {
    const [code, headers] = [this.#code, this.#headers];
    const bytes = this.#chunks.length === 1 ? (this.#chunks[0] as Buffer) : Buffer.concat(this.#chunks);
    if (headers['content-encoding'] !== 'gzip' || bytes.length === 0) {
      return this.#resolve({ code, headers, text: bytes.toString() });
    }
    inflate(bytes, { maxOutputLength: code < 300 ? MAX_BODY_BYTES : MAX_ERROR_BYTES, chunkSize: 1 << 16 }).then(
      (plain) => this.#resolve({ code, headers, text: plain.toString() }),
      (error: Error) => (code < 300 ? this.#reject(this.#damaged(error)) : this.#resolve({ code, headers, text: '' })),
    );
  }

  async *#inflated(queue: ChunkQueue): AsyncGenerator<Uint8Array> {
    try {
      // A watch may end between two flushes, with no gzip trailer. HTTP's own framing shows a real cut.
      const plain = createGunzip({ finishFlush: constants.Z_SYNC_FLUSH });
      yield* pipeline(Readable.from(queue, { objectMode: false }), plain, () => {});
    } catch (error) {
      if (this.#deadline.stopped) throw this.#deadline.reason;
      throw error instanceof ApiError ? error : this.#damaged(error as Error);
    } finally {
      await queue.return();
    }
  }

  #damaged(error: Error): ApiError {
    return unanswered('BadResponse', `The compressed answer from ${this.#peer} is damaged or too large`, error);
  }
}
