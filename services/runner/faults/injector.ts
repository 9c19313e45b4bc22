// The runner's side of `checkFaults` and `settled`. Only the test kit's process loads it, and outside those two it changes nothing.
import { setImmediate } from 'node:timers/promises';
import { parseDuration } from '../../../lib/base/duration.ts';
import { messageOf } from '../../../lib/base/errors.ts';
import { isRecord } from '../../../lib/base/json.ts';
import type { Carrier } from '../../../lib/event-log/event-log.ts';
import { createFunctionHost, type KillableHost } from '../../../lib/function-host/host.ts';
import type { CtxMethod } from '../../../lib/function-host/types.ts';
import { bindingsOf } from '../../../lib/manifest/bindings.ts';
import type { Membership } from '../../../lib/replicas/membership.ts';
import { hasSucceeded } from '../../../lib/store/key-state.ts';
import type { TakenKey } from '../../../lib/store/queue.ts';
import type { Answer, Command, Commands, Cut, Report } from '../../../lib/testing/faults/protocol.ts';
import type { RunnerParts } from '../scope.ts';
import { takeTurn } from '../turn.ts';
import { Trial, type TrialKey } from './trial.ts';

/** A trial does not wait longer than this for a `find` that lags. */
const LONGEST_GRACE_MS = 2000;

function withShortGrace(method: CtxMethod, args: unknown[]): unknown[] {
  const options = args[1];
  if ((method !== 'once' && method !== 'recall') || !isRecord(options)) return args;
  const short = options.grace != null && parseDuration(options.grace, `ctx.${method}: grace`) <= LONGEST_GRACE_MS;
  return short ? args : args.with(1, { ...options, grace: `${LONGEST_GRACE_MS}ms` });
}

type KeyPlace = Pick<TrialKey, 'scope' | 'function' | 'key'>;

/** Whether nothing but a timer has woken a key whose last run succeeded. */
function isPoll({ causes, interrupted, state }: TakenKey): boolean {
  const last = state?.history[0];
  return causes.length === 0 && !interrupted && !state?.putOff && last !== undefined && hasSucceeded(last);
}

async function wake(reason: 'changed' | 'timer' | 'resync', keys: KeyPlace[]): Promise<void> {
  const woken = keys.map(({ scope, function: name, key }) =>
    scope.store.wake(name, [{ cause: { reason, at: scope.clock.now() }, lane: 'fresh', keys: [key] }]),
  );
  await Promise.all(woken);
}

export class FaultInjector implements Commands {
  readonly #membership: Membership;
  readonly #hosts = new Map<string, KillableHost>();
  #trial: Trial | undefined;
  #timerHolds = 0;
  /** The keys whose timers came due during a hold. */
  readonly #overdue = new Map<string, KeyPlace>();
  #heldWatch: (PromiseWithResolvers<void> & { sources: string[] }) | undefined;

  /** It takes its commands from the process that started this one. */
  constructor(membership: Membership) {
    this.#membership = membership;
    const answer = (message: Answer): void => void process.send?.(message);
    process.on('message', ({ id, name, args }: Command) => {
      Promise.resolve()
        .then(() => (this[name] as (...given: unknown[]) => unknown)(...args))
        .then(
          (value) => answer({ id, value }),
          (error: unknown) => answer({ id, error: messageOf(error) }),
        );
    });
    process.channel?.unref();
  }

  readonly runnerParts: Pick<RunnerParts, 'takeTurn' | 'createHost'> = {
    takeTurn: async (scope, taken, held, fault) => {
      const { functionName, key } = taken.lock;
      if (this.#timerHolds > 0 && isPoll(taken)) {
        this.#overdue.set(`${functionName} ${key}`, { scope, function: functionName, key });
        return { state: taken.state, ahead: [] };
      }
      this.#overdue.delete(`${functionName} ${key}`);
      if (!this.#trial) return takeTurn(scope, taken, held, fault);
      const finish = await this.#trial.turn(scope, taken, held);
      // Sooner than the next heartbeat would.
      if (!finish) void setImmediate().then(() => scope.store.recover(scope.manifest.name, scope.locks.known));
      return finish;
    },
    createHost: (options) => {
      const host = createFunctionHost(options);
      this.#hosts.set(options.name, host);
      const invoke: KillableHost['invoke'] = (invocation) =>
        host.invoke({
          ...invocation,
          call: (method, args, parent) =>
            invocation.call(method, this.#trial ? withShortGrace(method, args) : args, parent),
        });
      return Object.assign(Object.create(host) as KillableHost, { invoke });
    },
  };

  /** A carrier whose batches wait while their watch is held. */
  holding(carrier: Carrier): Carrier {
    return {
      publisher: (source, ...rest) => {
        const publish = carrier.publisher(source, ...rest);
        return async (batch) => {
          if (this.#heldWatch?.sources.includes(source)) await this.#heldWatch.promise;
          return publish(batch);
        };
      },
      subscribe: (source, signal) => carrier.subscribe(source, signal),
      healthy: () => carrier.healthy(),
    };
  }

  begin(namespace: string): void {
    this.#trial = new Trial(namespace, (name) => this.#kill(name));
  }

  step(cut?: Cut): void {
    this.#trial!.step(cut ?? undefined);
  }

  holdKeys(): void {
    this.#trial!.holdsKeys = true;
  }

  holdWatch(kind: string): void {
    const all = this.#membership.installation.functions.flatMap(({ manifest }) => bindingsOf(manifest));
    const sources = all.flatMap((each) => each.sources).filter((source) => source.kind === kind);
    this.#heldWatch = { ...Promise.withResolvers<void>(), sources: sources.map(({ id }) => id) };
  }

  release(): Promise<void> {
    this.#heldWatch?.resolve();
    this.#heldWatch = undefined;
    this.#trial!.holdsKeys = false;
    return this.#wake('changed', ({ owed }) => owed === true);
  }

  fireTimers(): Promise<void> {
    return this.#wake('timer', ({ hasTimer, error }) => hasTimer && (this.#timerHolds === 0 || error !== undefined));
  }

  holdTimers(): void {
    this.#timerHolds++;
  }

  async releaseTimers(): Promise<void> {
    if (--this.#timerHolds > 0) return;
    const overdue = [...this.#overdue.values()];
    this.#overdue.clear();
    await wake('timer', overdue);
  }

  runAgain(restart: boolean): Promise<void> {
    if (restart)
      for (const name of new Set([...this.#trial!.keys.values()].map((key) => key.function))) this.#kill(name);
    return this.#wake('resync', () => true);
  }

  report(): Report {
    return this.#trial!.report();
  }

  /** The keys that outlast the trial get their timers back, by one more run. */
  async end(): Promise<void> {
    await this.release();
    const waking = this.#wake('timer', ({ hasTimer }) => hasTimer);
    this.#trial = undefined;
    await waking;
  }

  #kill(functionName: string): void {
    this.#hosts.get(functionName)?.kill('was killed by checkFaults');
  }

  #wake(reason: 'changed' | 'timer' | 'resync', which: (key: TrialKey) => boolean): Promise<void> {
    return wake(reason, [...this.#trial!.keys.values()].filter(which));
  }
}
