import type { Clock } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import type { Logger } from '../../base/log.ts';
import { ApiError } from '../api-error.ts';
import type { Identity } from '../credentials/identity.ts';
import type { Expiring } from '../credentials/renewable.ts';
import { DEFAULT_TIMEOUT_MS, type ApiRequest } from '../types.ts';
import { Connections, type Route } from './connections.ts';
import { networkFailure, refusal, unanswered } from './failures.ts';
import { Deadline } from './deadline.ts';
import { buildRequest } from './build-request.ts';
import { mayRepeat, notRepeated, retryDelay } from './retry.ts';
import { send } from './send.ts';
import type { HttpRequest, HttpResponse } from './types.ts';

/** Gives the current credential. After it is told that the server refused one, it loads another. */
export interface Supply<T> {
  get(): T | Promise<T>;
  refused(value: T): void;
}

/** The certificate authority that the server is checked against. Unset, it is the system's. */
export interface ServerCa extends Expiring {
  ca?: string;
}

export interface RequestCounter {
  /** `code` is the HTTP status, or `<error>` when no answer came. */
  apiRequest(method: string, host: string, code: string): void;
}

export interface TransportOptions {
  route: Route;
  serverCa: Supply<ServerCa>;
  clock: Clock;
  log?: Logger;
  telemetry?: RequestCounter;
}

const DEFAULT_RETRIES = 5;
const MAX_WARNINGS = 256;

/** Makes a call to the API server: adds credentials, keeps the deadline, retries when safe, and counts each attempt. */
export class Transport {
  readonly #options: TransportOptions;
  readonly #prefix: string;
  readonly #host: string;
  /** The server as errors name it. */
  readonly #peer: string;
  // A client certificate belongs to the connection and outranks a token, so the two kinds never share one.
  readonly #withCertificate: Connections;
  readonly #withoutCertificate: Connections;
  readonly #calls = new Set<Deadline>();
  readonly #warned = new Set<string>();
  #closed = false;

  constructor(options: TransportOptions) {
    const { server, proxy } = options.route;
    this.#options = options;
    this.#prefix = server.pathname.replace(/\/+$/, '');
    this.#host = server.host;
    this.#peer = `the API server at ${server.origin}${proxy ? ` (through the proxy ${proxy.host})` : ''}`;
    this.#withCertificate = new Connections(options.route);
    this.#withoutCertificate = new Connections(options.route);
  }

  /** Resolves with a 2xx answer, or a 304 to a conditional request. */
  async call(request: ApiRequest, identities: Supply<Identity>, streaming = false): Promise<HttpResponse> {
    if (this.#closed) throw closedError();
    const { clock, serverCa: serverCas } = this.#options;
    const outgoing = buildRequest(request, this.#prefix, streaming);
    const timeoutMs = streaming ? undefined : (request.timeoutMs ?? DEFAULT_TIMEOUT_MS);
    const retries = streaming ? 0 : (request.retries ?? DEFAULT_RETRIES);
    const deadline = new Deadline(clock, request.signal, timeoutMs, this.#peer);
    let mayReload = !streaming;
    let failures = 0;
    let answer: HttpResponse | undefined;
    this.#calls.add(deadline);
    try {
      for (;;) {
        let serverCa = serverCas.get();
        if (serverCa instanceof Promise) serverCa = await this.#obtain(serverCa, deadline);
        let identity = identities.get();
        if (identity instanceof Promise) identity = await this.#obtain(identity, deadline);

        let error: ApiError;
        let sent = false;
        const beforeSend = (): void => {
          outgoing.beforeSend?.();
          sent = true;
        };
        try {
          answer = await this.#attempt(outgoing, beforeSend, serverCa, identity, deadline);
          if (answer.headers.warning) this.#warn(answer.headers.warning, request.redactor);
          if (answer.code < 300 || (answer.code === 304 && !streaming)) return answer;
          if (request.isAnswer?.(answer.text)) return answer;
          error = refusal(answer, clock.now());
        } catch (thrown) {
          if (!(thrown instanceof ApiError) || thrown === request.signal?.reason) throw thrown;
          error = thrown;
        }

        const untrusted = !deadline.stopped && (error.code === 401 || error.reason === 'TLSError');
        if (untrusted) {
          if (error.code !== 401) serverCas.refused(serverCa);
          if (error.code === 401 || identity.cert) identities.refused(identity);
        }
        if (!mayRepeat(error, outgoing, sent)) throw notRepeated(error, outgoing);
        if (deadline.stopped || (untrusted && !mayReload)) throw error;
        if (untrusted) {
          mayReload = false;
          continue;
        }
        const waitMs = ++failures > retries ? undefined : retryDelay(error, outgoing, sent, failures);
        // If the deadline would pass during the wait, the server's error says more than a timeout would.
        if (waitMs === undefined || waitMs >= deadline.leftMs) throw error;
        await deadline.pause(waitMs);
      }
    } finally {
      this.#calls.delete(deadline);
      // A stream's body still listens to the signal, and releases the deadline when it ends.
      if (!answer?.chunks) deadline.release();
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const deadline of this.#calls) deadline.stop(closedError());
    await Promise.all([this.#withCertificate.close(), this.#withoutCertificate.close()]);
  }

  async #attempt(
    outgoing: HttpRequest,
    beforeSend: () => void,
    { ca }: ServerCa,
    identity: Identity,
    deadline: Deadline,
  ): Promise<HttpResponse> {
    const { telemetry } = this.#options;
    if (deadline.stopped) throw deadline.reason;
    const connections = identity.cert ? this.#withCertificate : this.#withoutCertificate;
    const material = { ca, cert: identity.cert, key: identity.key };
    const pool = connections.pool(material);
    const request = { ...outgoing, beforeSend, headers: { ...outgoing.headers, ...identity.headers } };
    let answer: HttpResponse;
    try {
      if (request.webSocket) {
        const { openWebSocket } = await import('./web-socket.ts');
        const socket = await connections.single(material).catch((error: Error) => {
          throw networkFailure(this.#peer, error);
        });
        answer = await openWebSocket(socket, deadline, this.#peer, request, this.#host);
      } else answer = await send(pool, deadline, this.#peer, request);
    } catch (error) {
      // An abort, or a request held back, is the caller's doing and says nothing of the server.
      if (error instanceof ApiError && error.code === 0) telemetry?.apiRequest(outgoing.method, this.#host, '<error>');
      throw error;
    }
    telemetry?.apiRequest(outgoing.method, this.#host, String(answer.code));
    return answer;
  }

  #obtain<T>(loading: Promise<T>, deadline: Deadline): Promise<T> {
    return deadline.race(loading).catch((error: unknown) => {
      if (deadline.stopped && error instanceof ApiError && error.reason === 'Timeout') {
        throw unanswered('Timeout', `Credentials for ${this.#peer} did not arrive in time. Is a login waiting?`);
      }
      // Even an ApiError is wrapped: a 404 for a token's service account must not read as "this object is absent".
      throw deadline.stopped ? error : unanswered('CredentialsUnavailable', messageOf(error), error);
    });
  }

  #warn(header: string | string[], redactor: ApiRequest['redactor']): void {
    for (const [, quoted = ''] of String(header).matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g)) {
      const whole = Buffer.from(quoted.replace(/\\(.)/g, '$1'), 'latin1').toString();
      const text = (redactor?.text(whole) ?? whole).slice(0, 1000);
      if (this.#warned.has(text)) continue;
      if (this.#warned.size >= MAX_WARNINGS) this.#warned.delete(this.#warned.values().next().value as string);
      this.#warned.add(text);
      this.#options.log?.warn(`The API server warns: ${text}`);
    }
  }
}

function closedError(): ApiError {
  return unanswered('ClientClosed', 'The connection to the API server has been closed');
}
