import type { Clock } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import type { Logger } from '../../telemetry/log.ts';
import type { Telemetry } from '../../telemetry/telemetry.ts';
import { ApiError } from '../api-error.ts';
import type { Identity } from '../credentials/identity.ts';
import type { Expiring } from '../credentials/renewable.ts';
import type { ApiRequest } from '../types.ts';
import { Connections, type Route } from './connections.ts';
import { exchange, type Answer, type Outgoing } from './send.ts';
import { refusal, unanswered } from './failures.ts';
import { Limit } from './deadline.ts';
import { toOutgoing } from './build-request.ts';
import { mayRepeat, notRepeated, retryDelay } from './retry.ts';

export interface Supply<T> {
  get(): T | Promise<T>;
  refused(value: T): void;
}

export interface Trust extends Expiring {
  ca?: string;
}

export interface TransportOptions {
  route: Route;
  trust: Supply<Trust>;
  clock: Clock;
  log?: Logger;
  telemetry?: Telemetry;
}

const DEFAULT_TIMEOUT_MS = 60_000;
const DEFAULT_RETRIES = 5;
const MAX_WARNINGS = 256;

/** Turns calls into attempts: credentials, deadline, retries and reporting. */
export class Transport {
  readonly #options: TransportOptions;
  readonly #prefix: string;
  readonly #host: string;
  /** The server as errors name it. */
  readonly #peer: string;
  // A client certificate belongs to the connection and outranks a token, so the two kinds never share one.
  readonly #certified: Connections;
  readonly #plain: Connections;
  readonly #calls = new Set<Limit>();
  readonly #warned = new Set<string>();
  #closed = false;

  constructor(options: TransportOptions) {
    const { server, proxy } = options.route;
    this.#options = options;
    this.#prefix = server.pathname.replace(/\/+$/, '');
    this.#host = server.host;
    this.#peer = `the API server at ${server.origin}${proxy ? ` (through the proxy ${proxy.host})` : ''}`;
    this.#certified = new Connections(options.route);
    this.#plain = new Connections(options.route);
  }

  /** Resolves with a 2xx answer, or a 304 to a conditional request. */
  async call(request: ApiRequest, identities: Supply<Identity>, streaming = false): Promise<Answer> {
    if (this.#closed) throw closedError();
    const { clock, trust: trusts } = this.#options;
    const outgoing = toOutgoing(request, this.#prefix, streaming);
    const timeoutMs = streaming ? undefined : (request.timeoutMs ?? DEFAULT_TIMEOUT_MS);
    const retries = streaming ? 0 : (request.retries ?? DEFAULT_RETRIES);
    const limit = new Limit(clock, request.signal, timeoutMs, this.#peer);
    let mayReload = !streaming;
    let failures = 0;
    let answer: Answer | undefined;
    this.#calls.add(limit);
    try {
      for (;;) {
        let trust = trusts.get();
        if (trust instanceof Promise) trust = await this.#obtain(trust, limit);
        let identity = identities.get();
        if (identity instanceof Promise) identity = await this.#obtain(identity, limit);

        let error: ApiError;
        let sent = false;
        const beforeSend = (): void => {
          outgoing.beforeSend?.();
          sent = true;
        };
        try {
          answer = await this.#attempt(outgoing, beforeSend, trust, identity, limit);
          if (answer.code < 300 || (answer.code === 304 && !streaming)) return answer;
          error = refusal(answer, clock.now());
        } catch (thrown) {
          if (!(thrown instanceof ApiError) || thrown === request.signal?.reason) throw thrown;
          error = thrown;
        }

        const untrusted = !limit.stopped && (error.code === 401 || error.reason === 'TLSError');
        if (untrusted) {
          if (error.code !== 401) trusts.refused(trust);
          if (error.code === 401 || identity.cert) identities.refused(identity);
        }
        if (!mayRepeat(error, outgoing, sent)) throw notRepeated(error, outgoing);
        if (limit.stopped || (untrusted && !mayReload)) throw error;
        if (untrusted) {
          mayReload = false;
          continue;
        }
        const waitMs = ++failures > retries ? undefined : retryDelay(error, outgoing, sent, failures);
        // The server's own answer now is worth more than a timeout later.
        if (waitMs === undefined || waitMs >= limit.leftMs) throw error;
        await limit.pause(waitMs);
      }
    } finally {
      this.#calls.delete(limit);
      // A stream's body still listens to the signal, and releases the limit when it ends.
      if (!answer?.chunks) limit.release();
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const limit of this.#calls) limit.stop(closedError());
    await Promise.all([this.#certified.close(), this.#plain.close()]);
  }

  async #attempt(
    outgoing: Outgoing,
    beforeSend: () => void,
    { ca }: Trust,
    identity: Identity,
    limit: Limit,
  ): Promise<Answer> {
    const { telemetry } = this.#options;
    if (limit.stopped) throw limit.reason;
    const pool = (identity.cert ? this.#certified : this.#plain).pool({ ca, cert: identity.cert, key: identity.key });
    let answer: Answer;
    try {
      answer = await exchange(pool, limit, this.#peer, {
        ...outgoing,
        beforeSend,
        headers: { ...outgoing.headers, ...identity.headers },
      });
    } catch (error) {
      // An abort, or a request held back, is the caller's doing and says nothing of the server.
      if (error instanceof ApiError && error.code === 0) telemetry?.apiRequest(outgoing.method, this.#host, '<error>');
      throw error;
    }
    telemetry?.apiRequest(outgoing.method, this.#host, String(answer.code));
    if (answer.headers.warning) this.#warn(answer.headers.warning);
    return answer;
  }

  #obtain<T>(loading: Promise<T>, limit: Limit): Promise<T> {
    return limit.race(loading).catch((error: unknown) => {
      if (limit.stopped && error instanceof ApiError && error.reason === 'Timeout') {
        throw unanswered('Timeout', `Credentials for ${this.#peer} did not arrive in time. Is a login waiting?`);
      }
      // Even an ApiError is wrapped: a 404 for a token's service account must not read as "this object is absent".
      throw limit.stopped ? error : unanswered('CredentialsUnavailable', messageOf(error), error);
    });
  }

  #warn(header: string | string[]): void {
    for (const [, quoted = ''] of String(header).matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g)) {
      const text = Buffer.from(quoted.slice(0, 1000).replace(/\\(.)/g, '$1'), 'latin1').toString();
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
