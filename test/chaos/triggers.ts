import { readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { sendWithToken } from '../support/triggers.ts';
import type { Violation } from './checker.ts';
import { STILL } from './workload.ts';

/**
 * Each Item that is never edited stands for a number outside the cluster, in a file. The sender raises it and calls a
 * trigger until one answers 202. Nothing else tells the function, so a trigger that is lost leaves the number unheard.
 */

export const TOKEN = 'chaos';
const STEP_MS = 15;
const GIVE_UP_MS = 2000;

/** A run of `listener` has read this value, or has ended with it. */
export interface Heard {
  name: string;
  value: number;
  type: 'read' | 'end';
}

export interface Accepted {
  name: string;
  value: number;
  /** The key's last run had read an earlier value, and had still not ended when the 202 came. */
  duringRun: boolean;
}

export function readHeard(dir: string): Heard[] {
  const files = readdirSync(dir).filter((name) => name.endsWith('.heard'));
  return files
    .flatMap((name) => readFileSync(join(dir, name), 'utf8').split('\n').slice(0, -1))
    .map((line) => JSON.parse(line));
}

const highest = (heard: Heard[], name: string, type: Heard['type']): number =>
  heard.reduce((most, each) => (each.name === name && each.type === type ? Math.max(most, each.value) : most), 0);

export function checkTriggers(accepted: Accepted[], heard: Heard[]): Violation[] {
  return accepted.flatMap(({ name, value, duringRun }): Violation[] => {
    if (highest(heard, name, 'end') >= value) return [];
    const detail = `the trigger for value ${value} got a 202${duringRun ? ' during a run' : ''}, and no run followed`;
    return [{ guarantee: 'triggers', key: `listener/${name}`, detail }];
  });
}

export class Sender {
  readonly accepted: Accepted[] = [];
  readonly #dir: string;
  /** Of the replicas' triggers. */
  readonly #urls: () => (string | undefined)[];
  readonly #values = new Map(STILL.map((name) => [name, 0]));
  #sent = 0;

  constructor(dir: string, urls: () => (string | undefined)[]) {
    this.#dir = dir;
    this.#urls = urls;
  }

  /** Sends for as long as `work` lasts. */
  async during(work: Promise<unknown>): Promise<void> {
    let going = true;
    const sending = Promise.all(STILL.map((name) => this.#send(name, () => going)));
    await work.finally(() => ((going = false), sending));
  }

  /**
   * A later trigger would make up for one that was lost, so each waits until the one before has had its effect. Every
   * other one waits only until that run has read its value, and so lands in it.
   */
  async #send(name: string, going: () => boolean): Promise<void> {
    for (; going(); await sleep(STEP_MS)) {
      const last = this.accepted.findLast((each) => each.name === name)?.value ?? 0;
      if (highest(readHeard(this.#dir), name, last % 2 === 1 ? 'read' : 'end') < last) continue;
      const value = last + 1;
      if (this.#values.get(name) !== value) {
        const file = join(this.#dir, `${name}.outside`);
        writeFileSync(`${file}.new`, `${value}`);
        renameSync(`${file}.new`, file);
        this.#values.set(name, value);
      }
      const urls = this.#urls().filter((url) => url !== undefined);
      const url = urls[this.#sent++ % urls.length];
      // One Item is reached by the trigger that wakes every key, now and then: more often would hide the others' losses.
      const trigger = name === STILL[0] && value % 20 === 0 ? 'all' : 'topic';
      const giveUp = AbortSignal.timeout(GIVE_UP_MS);
      const code =
        url && (await sendWithToken(`${url}/triggers/listener/${trigger}`, TOKEN, { name }, giveUp).catch(() => 0));
      if (code !== 202) continue;
      const heard = readHeard(this.#dir);
      const duringRun = last > 0 && highest(heard, name, 'read') === last && highest(heard, name, 'end') < last;
      this.accepted.push({ name, value, duringRun });
    }
  }
}
