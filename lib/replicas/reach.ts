import { pause, systemClock, type Clock } from '../base/clock.ts';
import { formatDuration } from '../base/duration.ts';
import { messageOf } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import { within } from '../base/within.ts';
import { isApiError } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/types.ts';
import type { CutOff, Server } from '../store/registry.ts';

/** How long trouble lasts before anything is done or said about it. Shorter trouble is routine. */
export const PATIENCE_MS = 5000;
/** The time between two checks of a server, and the longest that one may take. */
const CHECK_MS = 2000;
/** Each check with bad credentials runs the user's plugin again, so those are spaced out. */
const CREDENTIALS_CHECK_MS = 10_000;
const MESSAGE_CHARACTERS = 400;

export const SERVER_NAMES: Record<Server, string> = { 'api-server': 'the API server', nats: 'NATS' };

/** Rejects if the server cannot be used. */
export type Check = (signal: AbortSignal) => Promise<unknown>;

/** `/livez` covers etcd, and is exempt from the server's queues, so a busy server still answers it. */
export const checkApiServer =
  (client: KubeClient): Check =>
  (signal) =>
    client.request({ method: 'GET', path: '/livez', retries: 0, signal }).catch((error: unknown) => {
      // A server that forbids the path, or lacks it, has still answered.
      if (!isApiError(error) || error.code === 0 || error.code === 401 || error.code >= 500) throw error;
    });

const aboutCredentials = (error: unknown): boolean =>
  isApiError(error) && (error.code === 401 || error.reason === 'CredentialsUnavailable');

/**
 * Which servers this replica is cut off from. It has to ask them, because a quiet watch and a dead one look alike.
 * Redis needs no check: the heartbeat is one.
 */
export class Reach {
  /** Absent while every check passes. */
  cutOff: CutOff | undefined;

  readonly #log: Logger;
  readonly #clock: Clock;
  readonly #stopped = new AbortController();
  readonly #onApiServerBack = new Set<() => void>();

  constructor(log: Logger, clock: Clock = systemClock) {
    this.#log = log;
    this.#clock = clock;
  }

  /** Checks the server until `close`. `onChange` is called at the first failure, and at the first success after it. */
  async follow(server: Server, check: Check, onChange: () => void): Promise<void> {
    const { signal } = this.#stopped;
    let failures = 0;
    let warned = false;
    for (let waitMs = CHECK_MS; ;) {
      await pause(waitMs, signal, this.#clock);
      if (signal.aborted) return;
      const askedAt = this.#clock.now();
      const failure = await this.#ask(check);
      if (signal.aborted) return;
      const now = this.#clock.now();
      // A check that seems to have taken longer than its limit shows that this process was paused.
      const tookMs = Math.max(0, Math.min(CHECK_MS, now - askedAt));
      waitMs = CHECK_MS - tookMs;

      if (failure) {
        const since = this.cutOff?.[server]?.since ?? now - tookMs;
        const message = messageOf(failure.error).slice(0, MESSAGE_CHARACTERS);
        this.cutOff = { ...this.cutOff, [server]: { since, message } };
        if (++failures === 1) onChange();
        if (now - since < PATIENCE_MS) continue;
        if (!warned) this.#log.warn({ error: message }, `this replica cannot use ${SERVER_NAMES[server]}`);
        warned = true;
        if (aboutCredentials(failure.error)) waitMs = CREDENTIALS_CHECK_MS;
      } else if (failures > 0) {
        const others = Object.entries(this.cutOff ?? {}).filter(([name]) => name !== server);
        this.cutOff = others.length > 0 ? Object.fromEntries(others) : undefined;
        onChange();
        if (warned) this.#log.info(`this replica can use ${SERVER_NAMES[server]} again`);
        if (server === 'api-server' && failures > 1) for (const listener of this.#onApiServerBack) listener();
        failures = 0;
        warned = false;
      }
    }
  }

  /** Calls back when the API server answers after an outage. Returns the way to stop that. */
  readonly onApiServerBack = (listener: () => void): (() => void) => {
    this.#onApiServerBack.add(listener);
    return () => this.#onApiServerBack.delete(listener);
  };

  close(): void {
    this.#stopped.abort();
  }

  async #ask(check: Check): Promise<{ error: unknown } | undefined> {
    const over = new AbortController();
    const asking = check(over.signal).then(
      () => 'passed' as const,
      (error: unknown) => ({ error }),
    );
    const result = await within(CHECK_MS, asking, this.#clock);
    if (result) return result === 'passed' ? undefined : result;
    over.abort();
    return { error: new Error(`no answer within ${formatDuration(CHECK_MS)}`) };
  }
}
