// Plays the scenario once, under one fault.
import { pause } from '../../base/clock.ts';
import { messageOf, UserError } from '../../base/errors.ts';
import type { KubeObject } from '../../kube/types.ts';
import { wrong } from '../../manifest/expect.ts';
import { controllerOf, markOf } from '../../ownership/links.ts';
import type { OnRequest } from '../client.ts';
import { Hopeless } from '../poll.ts';
import type { Plan, StepRecord, Touch } from './plans.ts';
import { shownName, type KeyReport } from './protocol.ts';
import { Stage, type Rig } from './stage.ts';

/** One run of a scenario. */
export interface Trial {
  /** It is new, and holds nothing. */
  namespace: string;
  /** Does one thing, as a user or another controller would, and waits until the functions have dealt with it. */
  step<T>(action: () => T | Promise<T>): Promise<T>;
}

export type Scenario = (trial: Trial) => unknown;

/** What the test cluster tells a trial of the scenario's calls, and what it needs to know in turn. */
export interface Listener extends Pick<Stage, 'held'> {
  onRequest: OnRequest;
  /** Called before each try of `waitFor` and `settled`. It throws to end them. */
  onWait(): void;
}

/** Ends a scenario early. */
class Left extends Hopeless {}

const ONE_AT_A_TIME =
  'two steps have overlapped, or one has outlasted the scenario. Await each, and take none within another.';

/** While an action waits, perhaps for the functions, their timers are fired this often. A hold ends after a few times. */
const NUDGE_MS = 250;
const NUDGES_HELD = 6;

export class Play extends Stage implements Listener {
  readonly steps: StepRecord[] = [];
  /** The UIDs of what was there before the fault, or was written by the scenario. */
  readonly precious = new Set<string>();
  readonly #rig: Rig;
  readonly #plan: Plan;
  /** Whether it is worth waiting for a key that is failing or waiting in this step. */
  readonly #awaited: (step: number, key: KeyReport) => boolean;
  #touches: Touch[] = [];
  #left = false;
  /** Set while the check itself is waiting, and not the scenario. */
  #settling = false;
  #nudges = 0;
  /** The step whose action is under way. */
  #acting: { record: StepRecord; hasWaited: boolean } | undefined;
  /** Called when a step has settled. */
  afterStep: ((step: number) => Promise<void>) | undefined;

  constructor(rig: Rig, plan: Plan, awaited: (step: number, key: KeyReport) => boolean) {
    super(rig);
    this.#rig = rig;
    this.#plan = plan;
    this.#awaited = awaited;
  }

  readonly onRequest: OnRequest = (reads, kind, { name, namespace, uid } = {}) => {
    this.#touches.push({ reads, kind: kind.kind, name: name && shownName(this.namespace, { name, namespace }) });
    if (reads) return;
    if (this.#acting?.hasWaited) this.#acting.record.actsAfterWaiting = true;
    this.#rig.footprint.add(kind);
    if (uid) this.precious.add(uid);
  };

  onWait(): void {
    if (!this.#acting) return;
    this.#acting.hasWaited = true;
    if (this.#actionIsOver) throw new Left();
  }

  /** No key runs after such a cut, so the action would wait in vain. */
  get #actionIsOver(): boolean {
    return this.#plan.endsAction === true && this.report.cut;
  }

  /** Rejects with what the scenario throws. Gives false if that was only because the functions were being held back. */
  async play(scenario: Scenario): Promise<boolean> {
    let underWay: Promise<unknown> | undefined;
    let overlapped = false;
    const take = async <T>(action: () => T | Promise<T>): Promise<T> => {
      if (this.#left) throw new Left();
      if (typeof action !== 'function') {
        // It has begun all the same, and its failure must not end the process.
        await Promise.allSettled([action]);
        throw wrong("step's argument", action, 'a function, as in step(() => cluster.create(…))');
      }
      const result = await this.#step(action, this.steps.length === this.#plan.lastStep);
      if (this.#left) throw new Left();
      return result;
    };
    const step = <T>(action: () => T | Promise<T>): Promise<T> => {
      overlapped ||= underWay !== undefined;
      const result = overlapped ? Promise.reject<T>(new UserError(ONE_AT_A_TIME)) : take(action);
      // This also handles the failure of a step that nobody awaits.
      const ended = Promise.allSettled([result]);
      if (overlapped) return result;
      underWay = ended;
      const done = (): void => (underWay = undefined);
      result.then(done, done);
      return result;
    };
    try {
      await this.#nudging(async () => {
        try {
          await scenario({ namespace: this.namespace, step });
          if (overlapped || underWay) throw new UserError(ONE_AT_A_TIME);
        } finally {
          // Or it would go on during the next trial.
          await underWay;
        }
      });
    } catch (error) {
      if (this.#left) return true;
      if (this.held) return false;
      throw error;
    }
    return true;
  }

  /** The last step of every trial. Children are left to the garbage collector and the platform. */
  async deletePrimaries(): Promise<void> {
    await this.#step(async () => {
      await this.quiet();
      const uids = new Set(this.report.keys.map(({ primary }) => primary?.uid));
      const isPrimary = (each: KubeObject): boolean =>
        uids.has(each.metadata.uid) && !controllerOf(each) && !markOf(each) && each.metadata.name !== this.namespace;
      const { footprint } = this.#rig;
      const primaries = (await footprint.objects()).filter((each) => footprint.isNew(each) && isPrimary(each));
      await Promise.all(primaries.map((each) => footprint.delete(each)));
      if (!this.held) return;
      await this.quiet();
      await this.release();
    });
  }

  async #nudging(work: () => unknown): Promise<void> {
    const over = new AbortController();
    const nudge = async (): Promise<void> => {
      while (!over.signal.aborted) {
        await pause(NUDGE_MS, over.signal);
        if (this.#settling || over.signal.aborted) continue;
        // A hold that follows a cut begins whenever the cut is made.
        if (this.#plan.lastStep !== undefined && !this.report.cut) {
          await this.catchUp();
          if (this.report.cut) this.#nudges = 0;
        }
        if (++this.#nudges === NUDGES_HELD) await this.release();
        if (this.#nudges > 1) await this.#rig.command('fireTimers');
      }
    };
    await Promise.all([
      nudge(),
      Promise.resolve()
        .then(work)
        .finally(() => over.abort()),
    ]);
  }

  async #step<T>(action: () => T | Promise<T>, last = false): Promise<T> {
    const { fault } = this.#plan;
    const step = this.steps.length;
    const begins = 'step' in fault && fault.step === step;
    const record: StepRecord = {
      touches: this.#touches,
      writes: [],
      kinds: [],
      made: [],
      deletedPrimaries: [],
      actsAfterWaiting: false,
    };
    this.steps.push(record);
    const before = begins || fault.type === 'none' ? await this.#rig.footprint.objects() : [];
    if (begins) for (const { metadata } of before) this.precious.add(metadata.uid);
    await this.#rig.command('step', begins && fault.type === 'cut' ? fault.cut : undefined);
    if (begins && fault.type === 'hold') await this.hold(fault.kind);
    const from = this.writes.length;
    const primaries = this.report.keys.flatMap(({ primary }) => primary?.uid ?? []);

    let result!: T;
    const acting = (this.#acting = { record, hasWaited: false });
    try {
      result = await action();
    } catch (error) {
      if (begins && fault.type === 'cut' && fault.cut.thenHold) {
        await this.catchUp();
        if (this.report.cut) this.held = {};
      }
      if (!acting.hasWaited || !this.#actionIsOver)
        throw new Error(`step ${step + 1} threw: ${messageOf(error)}`, { cause: error });
    } finally {
      this.#acting = undefined;
    }
    this.#settling = true;
    await this.#settleAfter(step);
    record.writes = this.writes.slice(from);
    if (fault.type === 'none') {
      const after = await this.#rig.footprint.objects();
      const [earlier, later] = [livingUids(before), livingUids(after)];
      record.kinds = changedKinds(before, after);
      record.made = later.filter((uid) => !earlier.includes(uid));
      record.deletedPrimaries = primaries.filter((uid) => earlier.includes(uid) && !later.includes(uid));
    }
    if (!this.held) await this.afterStep?.(step);
    [this.#touches, this.#settling, this.#nudges] = [[], false, 0];
    if (last) this.#left = true;
    return result;
  }

  async #settleAfter(step: number): Promise<void> {
    const { fault } = this.#plan;
    const awaited = (key: KeyReport): boolean => this.#awaited(step, key);
    if (fault.type === 'cut' && fault.cut.thenHold && fault.step === step) {
      await this.settle(awaited, () => this.report.cut);
      if (this.report.cut) this.held = {};
      return;
    }
    await this.settle(awaited);
    if (fault.type !== 'hold' || !this.held) return;
    if (fault.kind) {
      // Whatever else wakes a key, it sees the stale view.
      await this.#rig.command('runAgain', false);
      await this.quiet();
    }
    if (step < fault.until) return;
    await this.release();
    await this.settle(awaited);
  }
}

const livingUids = (objects: KubeObject[]): string[] =>
  objects.flatMap(({ metadata }) => (metadata.deletionTimestamp ? [] : metadata.uid));

function changedKinds(before: KubeObject[], after: KubeObject[]): string[] {
  const versions = (objects: KubeObject[]): Set<string> =>
    new Set(objects.map(({ metadata }) => metadata.resourceVersion));
  const [earlier, later] = [versions(before), versions(after)];
  const changed = [...before, ...after].filter(
    ({ metadata: { resourceVersion } }) => !earlier.has(resourceVersion) || !later.has(resourceVersion),
  );
  return [...new Set(changed.map(({ kind }) => kind))].sort();
}
