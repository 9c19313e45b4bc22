import { messageOf } from '../../lib/base/errors.ts';
import { withoutQuotedObject, type Redactor } from '../../lib/function-host/redactor.ts';
import { AbortGroup } from '../../lib/kube/abort-group.ts';
import { isApiError, isServerTrouble, withNamespaceReason } from '../../lib/kube/api-error.ts';
import { DEFAULT_TIMEOUT_MS, type ApiRequest } from '../../lib/kube/types.ts';
import type { RunLock } from './run-lock.ts';
import type { FunctionScope } from './scope.ts';

export type ReadStream<T> = (chunks: AsyncIterable<Uint8Array>) => Promise<T>;

interface RequestParts {
  scope: FunctionScope;
  lock: RunLock;
  redactor: Redactor;
}

/** A request that has waited this long when its run ends was not answered, though it has not failed yet. */
const UNANSWERED_MS = 2000;

/** The least time that a request of the runner's own gets, however short the function's `timeout` is. */
export const PATIENCE_MS = 10_000;

/** One run's requests to the API server. Those in flight are aborted when it ends. */
export class Requests {
  readonly #run: RequestParts;
  readonly #signal = new AbortGroup();
  readonly #inFlight = new Set<{ sentAt: number }>();
  #serverTrouble = false;

  constructor(run: RequestParts) {
    this.#run = run;
    run.lock.onEnd.add((reason) => {
      if (this.#inFlight.size > 0) this.#signal.abort(new Error(`This run is over: ${reason}.`));
    });
  }

  /** Whether the API server has left a request unanswered, or has said that it is unwell. */
  get metTrouble(): boolean {
    const now = this.#run.scope.clock.now();
    return this.#serverTrouble || [...this.#inFlight].some(({ sentAt }) => now - sentAt >= UNANSWERED_MS);
  }

  /** For what a call to the API server threw. */
  noteFailure(error: unknown): void {
    if (this.#run.lock.ended === undefined && isServerTrouble(error)) this.#serverTrouble = true;
  }

  /**
   * For a write that is not sent, since it would change nothing. A revision on trial needs the right to it all the same:
   * the keys that it is tried on have converged, so it would otherwise pass and then fail at their next change.
   */
  async expectRightTo(request: ApiRequest): Promise<void> {
    await this.#run.scope.rights?.expect(request).catch((error: unknown) => {
      this.noteFailure(error);
      throw error;
    });
  }

  /** Waits for a request that several runs share. It counts as this run's, but goes on when the run ends. */
  async share<T>(answer: Promise<T>): Promise<T> {
    const flight = { sentAt: this.#run.scope.clock.now() };
    this.#inFlight.add(flight);
    try {
      return await answer;
    } catch (error) {
      this.noteFailure(error);
      throw error;
    } finally {
      this.#inFlight.delete(flight);
    }
  }

  async send<T>(request: ApiRequest, parent: string | undefined, read?: ReadStream<T>): Promise<T> {
    const { scope, lock, redactor } = this.#run;
    const { client, telemetry } = scope;
    const { method, path, beforeSend = lock.check } = request;
    const attributes = parent && { 'http.request.method': method, 'url.path': path.split('?')[0] };
    const span = attributes ? telemetry.span(`api ${method}`, { parent, attributes }) : undefined;
    const flight = { sentAt: scope.clock.now() };
    this.#inFlight.add(flight);
    try {
      if (scope.rights) await scope.rights.expect(request);
      // The handler's timeout does not cover the runner's steps around it, such as adding the finalizer.
      const timeoutMs = Math.min(DEFAULT_TIMEOUT_MS, Math.max(PATIENCE_MS, scope.manifest.timeoutMs));
      const whole = { timeoutMs, ...request, signal: this.#signal, beforeSend, redactor };
      const answer = read ? await client.stream(whole) : undefined;
      // It has been answered. How long a command then takes says nothing of the API server.
      if (answer) flight.sentAt = Infinity;
      const result = await (answer ? read!(answer) : client.request<T>(whole));
      span?.end();
      return result;
    } catch (thrown) {
      this.noteFailure(thrown);
      const plain = isApiError(thrown) && path.includes('/secrets/') ? withoutQuotedObject(thrown) : thrown;
      const error = isApiError(plain) ? withNamespaceReason(plain) : plain;
      // The path is unknown: a CRD may have come back with another plural or scope.
      if (isApiError(error, 404) && !error.details?.name) {
        for (const { declaration } of scope.declared) client.forget(declaration);
      }
      const attributes = { 'http.response.status_code': isApiError(error) ? error.code : undefined };
      span?.end({ error: redactor.text(messageOf(error)), attributes });
      throw error;
    } finally {
      this.#inFlight.delete(flight);
    }
  }
}
