// `checkFaults`: two clean runs of a scenario, then one for each fault that those call for.
import { messageOf, UserError } from '../../base/errors.ts';
import { printable } from '../../base/printable.ts';
import { differences, endlessKeys, extraDeletions, failingKeys, keyName, leftovers, stuckFinalizer } from './judge.ts';
import { plansFor, RUN_AGAIN, stableNamesOf, type Plan, type StepRecord } from './plans.ts';
import { Play, type Listener, type Scenario } from './play.ts';
import type { KeyReport, Write } from './protocol.ts';
import { endlessWrites, untilNextSecond } from './run-again.ts';
import { accountOf, type Finding } from './sentences.ts';
import type { End, Rig } from './stage.ts';

export interface CheckRig extends Rig {
  /** The kinds that the functions watch. */
  watched: string[];
  /** Until it is called again. */
  listen(listener?: Listener): void;
}

/** A run with no fault. Its last step is the deletion of the primaries. */
interface Clean {
  steps: StepRecord[];
  writes: Write[];
  /** Before and after that deletion. */
  end: End;
  deleted: End;
  /** The keys that fail at its end. */
  failing: string[];
}

const PROGRESS_EVERY_MS = 5000;

export class Check {
  readonly #rig: CheckRig;
  readonly #scenario: Scenario;
  /** The keys that, with no fault, stay failing or waiting after a step. No later run waits for them. */
  readonly #unfinished = new Set<string>();
  /** By its last step: how a clean run ends that is left there. */
  readonly #deletedAfter = new Map<number, End>();

  constructor(rig: CheckRig, scenario: Scenario) {
    this.#rig = rig;
    this.#scenario = scenario;
  }

  async run(only?: string): Promise<{ trials: number }> {
    const first = await this.#clean();
    // So that a time in seconds shows as something that may differ.
    await untilNextSecond();
    const second = await this.#clean();
    if (first.steps.length !== second.steps.length)
      throw new UserError('The scenario must take the same steps each time.');
    this.#deletedAfter.set(first.steps.length - 2, first.deleted);
    const stableNames = stableNamesOf(first.steps, second.steps);
    const all = [RUN_AGAIN, ...plansFor(first.steps, stableNames, this.#rig.watched)];
    const plans = all.filter(({ name }) => only === undefined || name === only);
    if (plans.length === 0) {
      const names = all.map(({ name }) => `\n  ${printable(name)}`).join('');
      throw new UserError(`only names no trial of this scenario. It has these:${names}`);
    }

    const failed: { name: string; findings: Finding[] }[] = [];
    let [trials, shownAt] = [0, Date.now()];
    for (const [at, plan] of plans.entries()) {
      const findings = await this.#trial(plan, first, second, stableNames);
      if (findings) trials++;
      if (findings?.length) failed.push({ name: plan.name, findings });
      // What changes with every run would differ in every trial.
      if (findings?.some(({ endless }) => endless)) break;
      if (Date.now() - shownAt < PROGRESS_EVERY_MS) continue;
      process.stderr.write(`checkFaults: ${at + 1} of ${plans.length} trials done, ${failed.length} failed\n`);
      shownAt = Date.now();
    }
    if (failed.length > 0) throw new Error(accountOf(failed, trials));
    return { trials };
  }

  async #playing<T>(plan: Plan, work: (play: Play) => Promise<T>): Promise<T> {
    const awaited = (step: number, key: KeyReport): boolean => !this.#unfinished.has(this.#idOf(play, step, key));
    const play: Play = new Play(this.#rig, plan, awaited);
    try {
      await play.open();
      this.#rig.listen(play);
      return await work(play);
    } finally {
      this.#rig.listen();
      await play.close();
    }
  }

  #idOf({ namespace }: Play, step: number, key: KeyReport): string {
    return `${step} ${keyName(namespace, key)} ${key.error === undefined}`;
  }

  #clean(lastStep?: number): Promise<Clean> {
    const refuse = ([finding]: Finding[], when: string): void => {
      if (finding) throw new Error(printable(`${when}, with no fault: ${finding.text.replace(/\.$/, '')}.`));
    };
    const retried = (play: Play): Finding[] =>
      failingKeys(
        play.namespace,
        play.report.keys.filter(({ terminal }) => !terminal),
      );
    return this.#playing({ name: '', fault: { type: 'none' }, lastStep }, async (play) => {
      play.afterStep = async (step) => {
        const left = play.report.keys.filter(({ error, waitingFor }) => (error ?? waitingFor) !== undefined);
        for (const key of lastStep === undefined ? left : []) this.#unfinished.add(this.#idOf(play, step, key));
      };
      await play.play(this.#scenario).catch((error: unknown) => {
        throw new Error(`With no fault, ${play.steps.length > 0 ? '' : 'the scenario threw: '}${messageOf(error)}`, {
          cause: error,
        });
      });
      if (play.steps.length === 0)
        throw new UserError('The scenario took no step. Write await step(() => cluster.create(…)).');
      if (play.report.turns === 0) {
        throw new UserError(
          "No function ran in the scenario. Create a primary in a step, where the function's `for` sees it.",
        );
      }
      const whole = lastStep === undefined;
      refuse([...endlessKeys(play), ...(whole ? retried(play) : [])], `Step ${play.steps.length}`);
      const end = await play.look();
      const failing = end.keys.filter(({ error }) => error !== undefined).map((key) => keyName(play.namespace, key));
      await play.deletePrimaries();
      const deleted = await play.look();
      if (whole) {
        refuse([...endlessKeys(play), ...retried(play)], 'The final deletion');
        await this.#expectFinalized(play);
      }
      return { steps: play.steps, writes: play.writes, end, failing, deleted };
    });
  }

  /** Trials are compared with the clean runs, so a finalizer that stayed on in those would be found in none. */
  async #expectFinalized(play: Play): Promise<void> {
    const stuck = (): KeyReport | undefined => play.report.keys.find(({ cleaningUp }) => cleaningUp);
    const finalized = async (): Promise<boolean> => {
      if (!stuck()) return true;
      await this.#rig.command('fireTimers');
      await play.quiet();
      return false;
    };
    await this.#rig.wait(finalized, 'the finalizers to come off').catch((error: unknown) => {
      const key = stuck();
      if (!key) throw error;
      const { text } = stuckFinalizer(play.namespace, key);
      const fix =
        "If it needs another controller, delete the object in a step and play that controller in the next. If it needs time, raise the cluster's `timeout`";
      throw new Error(printable(`The final deletion, with no fault: ${text}. ${fix}.`), { cause: error });
    });
  }

  /** Nothing, if the scenario cannot be played under this fault. */
  async #trial(plan: Plan, first: Clean, second: Clean, stableNames: string[]): Promise<Finding[] | undefined> {
    const { lastStep = first.steps.length - 2 } = plan;
    if (!this.#deletedAfter.has(lastStep)) this.#deletedAfter.set(lastStep, (await this.#clean(lastStep)).deleted);
    return this.#playing(plan, async (play) => {
      const { namespace } = play;
      let found: Finding[] = [];
      if (plan === RUN_AGAIN) {
        play.afterStep = async (step) => {
          if (found.length > 0 || step > lastStep) return;
          found = await endlessWrites(this.#rig, play, step);
        };
      }
      try {
        if (!(await play.play(this.#scenario))) return undefined;
      } catch (error) {
        return [{ id: `threw ${play.steps.length}`, text: messageOf(error) }];
      }
      if (found.length === 0 && plan.lastStep === undefined) {
        found = await play.findings((end) => [
          ...endlessKeys(play),
          ...failingKeys(namespace, end.keys, [...first.failing, ...second.failing]),
          ...extraDeletions(
            play,
            [first, second].map(({ steps }) => steps.slice(0, -1).flatMap(({ writes }) => writes)),
            stableNames,
          ),
          ...differences(first.end, second.end, end),
        ]);
      }
      // Even after a finding, so that the functions clear up in other systems.
      await play.deletePrimaries();
      return found.length > 0
        ? found
        : play.findings((end) => leftovers(namespace, this.#deletedAfter.get(lastStep)!, end));
    });
  }
}
