import { messageOf } from '../../lib/base/errors.ts';
import { compileSchedule, type NextTime } from '../../lib/manifest/schedule.ts';
import type { Installation } from '../../lib/replicas/membership.ts';
import type { Cause } from '../../lib/store/key-state.ts';
import type { ClockMarks } from '../../lib/store/outside.ts';
import { chunks } from '../../lib/store/pages.ts';
import type { ActiveFunction } from '../../lib/store/registry.ts';
import { wakeEveryKey, wakeKeys } from '../../lib/store/wake.ts';
import type { DispatchParts } from './dispatcher.ts';

interface Followed {
  /** Nothing is due before this, so the store is not asked until then. */
  quietUntil: number;
  nextTime?: NextTime;
}

/**
 * The wakes that come from the clock: each function's schedule, and the start and the resyncs of a standalone one.
 *
 * Every dispatch replica looks after each heartbeat, by the store's time. The first to claim a function wakes its keys,
 * and only then moves its marks. If it dies in between, another wakes them again, and a key that has already run for
 * that time knows it.
 */
export class ClockWakes {
  readonly #parts: Pick<DispatchParts, 'store' | 'queue' | 'log' | 'telemetry'>;
  readonly #replica: string;
  /** By activation. */
  #followed = new Map<string, Followed>();
  /** By function name. */
  readonly #busy = new Map<string, Promise<void>>();

  constructor(parts: Pick<DispatchParts, 'store' | 'queue' | 'log' | 'telemetry'>, replica: string) {
    this.#parts = parts;
    this.#replica = replica;
  }

  look({ functions, now }: Pick<Installation, 'functions' | 'now'>): void {
    const timed = functions.filter(({ manifest }) => manifest.schedule || manifest.standalone);
    const known = this.#followed;
    this.#followed = new Map(timed.map(({ activation }) => [activation, known.get(activation) ?? { quietUntil: 0 }]));
    for (const active of timed) {
      const { name } = active.manifest;
      const followed = this.#followed.get(active.activation)!;
      if (now < followed.quietUntil || this.#busy.has(name)) continue;
      const step = this.#step(active, followed, now).catch((error: unknown) => {
        this.#parts.log.debug({ function: name, error: messageOf(error) }, 'could not wake it on time; trying again');
      });
      this.#busy.set(
        name,
        step.finally(() => this.#busy.delete(name)),
      );
    }
  }

  /** Resolves when the wakes that are under way have ended. */
  async idle(): Promise<void> {
    await Promise.all(this.#busy.values());
  }

  async #step(active: ActiveFunction, followed: Followed, now: number): Promise<void> {
    const { store } = this.#parts;
    const { name, schedule, standalone, resyncMs } = active.manifest;
    const nextTime = (followed.nextTime ??= schedule ? await compileSchedule(schedule) : () => Infinity);
    const claim = await store.claimClock(name, active.activation, this.#replica);
    if (!claim) return;
    let marks: ClockMarks | undefined;
    try {
      marks = await this.#wake(active, nextTime, claim.marks, now);
    } finally {
      await store.releaseClock(name, this.#replica, marks);
    }
    followed.quietUntil = Math.min(nextTime(marks.scheduledAt), standalone ? marks.resyncedAt + resyncMs : Infinity);
  }

  async #wake(
    active: ActiveFunction,
    nextTime: NextTime,
    before: ClockMarks | undefined,
    now: number,
  ): Promise<ClockMarks> {
    const { store, telemetry } = this.#parts;
    const { manifest, activation } = active;
    const { name, schedule, standalone, resyncMs } = manifest;
    const marks = { scheduledAt: now, resyncedAt: now, ...before, activation };
    const isNew = before?.activation !== activation;
    if (standalone && (isNew || now - marks.resyncedAt >= resyncMs)) {
      const cause: Cause = { reason: isNew ? 'revision' : 'resync', at: now };
      // An earlier revision may have had a `for`. Its keys still have state, which only a turn drops.
      for await (const keys of chunks((cursor) => store.keys(name, cursor))) {
        await wakeKeys(
          this.#parts,
          name,
          keys.filter((key) => key !== name),
          cause,
          'backlog',
        );
      }
      telemetry.keysQueued(name, await wakeEveryKey(this.#parts, manifest, cause, 'fresh'));
      marks.resyncedAt = now;
    }
    const due = nextTime(marks.scheduledAt);
    if (schedule && due <= now) {
      // A catch-up stands for all the times that were missed, so it must come after each of them.
      const at = nextTime(due) <= now ? now : due;
      const cause: Cause = { reason: 'schedule', at, schedule: `${schedule.cron} (${schedule.timeZone})` };
      telemetry.keysQueued(name, await wakeEveryKey(this.#parts, manifest, cause, 'backlog'));
      telemetry.scheduleFired(name);
      marks.scheduledAt = now;
    }
    return marks;
  }
}
