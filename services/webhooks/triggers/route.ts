import type { Clock } from '../../../lib/base/clock.ts';
import { messageOf } from '../../../lib/base/errors.ts';
import { own } from '../../../lib/base/json.ts';
import type { Logger } from '../../../lib/base/log.ts';
import { throttle } from '../../../lib/base/throttle.ts';
import type { RunnableFunction } from '../../../lib/function-host/runnable.ts';
import type { Election } from '../../../lib/replicas/election/election.ts';
import type { Cause } from '../../../lib/store/key-state.ts';
import type { TriggerReport } from '../../../lib/store/report.ts';
import { everyKeyOf, topicWakes } from '../../../lib/store/outside.ts';
import type { Queue } from '../../../lib/store/queue.ts';
import type { Telemetry } from '../../../lib/telemetry/telemetry.ts';
import type { WarmProcess } from '../warm-process.ts';
import { forward } from './forward.ts';
import { ALLOWANCE, BUSY, unavailable, type Answer, type Route } from './server.ts';
import { verifierOf, type Headers, type Verifier } from './signatures.ts';

export interface RouteParts {
  store: Pick<Queue, 'wake'>;
  log: Logger;
  clock: Clock;
  telemetry: Telemetry;
  election?: Pick<Election, 'leads' | 'triggersOf'>;
  /** Whether the store is up, and has this function. */
  isRegistered(functionName: string): boolean;
}

/** GitHub gives up after ten seconds. */
const TOPICS_TIMEOUT_MS = 8000;
const WARN_EVERY_MS = 60_000;
const DETAIL_CHARACTERS = 300;

const unsigned = (message: string | undefined): Answer | undefined => (message ? { code: 401, message } : undefined);

/** One trigger of one revision: it checks a request, and wakes the keys that the request is about. */
export class TriggerRoute implements Route {
  readonly report: TriggerReport;
  readonly #parts: RouteParts;
  readonly #fn: Pick<RunnableFunction, 'manifest' | 'env'>;
  readonly #name: string;
  readonly #verifier: Verifier | string;
  /** Present if it has `topics`. */
  readonly #process: Pick<WarmProcess, 'call'> | undefined;
  #allowance = { left: ALLOWANCE.burst, at: 0 };
  readonly #mayWarn = throttle(WARN_EVERY_MS);

  constructor(
    parts: RouteParts,
    fn: Pick<RunnableFunction, 'manifest' | 'env'>,
    name: string,
    process: Pick<WarmProcess, 'call'> | undefined,
    counts: Omit<TriggerReport, 'problem'> = { accepted: 0, refused: 0 },
  ) {
    const trigger = fn.manifest.triggers![name]!;
    this.#parts = parts;
    this.#fn = fn;
    this.#name = name;
    this.#process = trigger.topics && process;
    this.#verifier = verifierOf(trigger, own(fn.env, trigger.secretEnv));
    this.report = { ...counts, problem: typeof this.#verifier === 'string' ? this.#verifier : undefined };
  }

  screen(headers: Headers): Answer | undefined {
    if (typeof this.#verifier === 'string') return unavailable(this.#verifier);
    return unsigned(this.#verifier.headers(headers, this.#parts.clock.now()));
  }

  async deliver(headers: Headers, body: Buffer): Promise<Answer> {
    const { store, telemetry, clock, election } = this.#parts;
    const { manifest } = this.#fn;
    const { name } = manifest;
    const refusal = unsigned((this.#verifier as Verifier).body(headers, body));
    if (refusal) return refusal;
    if (!this.#allowed()) return BUSY;
    if (election?.leads(manifest) === false)
      return forward(election.triggersOf(manifest), `${name}/${this.#name}`, headers, body);
    if (!this.#parts.isRegistered(name)) return unavailable('The store is away, or no runner has the function yet.');

    const attributes = { 'evenkeel.function': name, 'evenkeel.trigger': this.#name };
    const span = telemetry.span(`trigger ${name}/${this.#name}`, { parent: headers.traceparent, attributes });
    const cause: Cause = { reason: 'triggered', at: clock.now(), trigger: this.#name, trace: span.traceparent };
    try {
      const topics = this.#process && (await this.#topics(this.#process, headers, body));
      const wakes = topics?.flatMap((topic) => topicWakes(name, topic, cause));
      const woken = await store.wake(name, wakes ?? [{ cause, lane: 'fan-out', keys: everyKeyOf(manifest) }]);
      // Whoever leads after this moment runs every key. One who led before it might never hear of this.
      if (election?.leads(manifest) === false) throw new Error('This replica has ceased to lead the function.');
      span.end({ attributes: { 'evenkeel.keys': woken } });
      return { code: 202, message: `Queued ${woken} ${woken === 1 ? 'key' : 'keys'}.` };
    } catch (error) {
      span.end({ error: messageOf(error) });
      return unavailable(messageOf(error));
    }
  }

  answered({ code, message, detail = message }: Answer): void {
    const { telemetry, clock, log } = this.#parts;
    const { name } = this.#fn.manifest;
    telemetry.triggerAnswered(`${name}/${this.#name}`, code);
    this.report[code === 202 ? 'accepted' : 'refused']++;
    if (code === 202) return;
    const at = clock.now();
    this.report.lastRefusal = { at, code, message: detail.slice(0, DETAIL_CHARACTERS).toWellFormed() };
    if (!this.#mayWarn(at)) return;
    log.warn({ function: name, trigger: this.#name, code, error: detail }, 'a request to a trigger was refused');
  }

  #allowed(): boolean {
    const now = this.#parts.clock.now();
    const earned = (Math.max(0, now - this.#allowance.at) / 1000) * ALLOWANCE.perSecond;
    const left = Math.min(ALLOWANCE.burst, this.#allowance.left + earned);
    this.#allowance = { left: left >= 1 ? left - 1 : left, at: now };
    return left >= 1;
  }

  async #topics(process: Pick<WarmProcess, 'call'>, given: Headers, body: Buffer): Promise<string[]> {
    const { authorization, ...headers } = given as Record<string, string>;
    const outcome = await process.call({
      handler: 'topics',
      delivery: { trigger: this.#name, headers, body: body.toString() },
      timeoutMs: TOPICS_TIMEOUT_MS,
      // It is given no `ctx`.
      call: async () => {},
      log() {},
    });
    if (outcome.type === 'failed') throw new Error(`topics failed: ${outcome.message}`);
    return outcome.topics ?? [];
  }
}
