import type { Cause, KeyState } from '../../../lib/store/key-state.ts';
import { CAUSE_LIMIT } from '../../../lib/store/key-runs.ts';

/**
 * Every write comes back as an event, which may wake the key that wrote it. A key remembers the versions that its writes
 * made, so that the hot-loop guard can tell those wakes from others. And when a run applies a child without having read
 * that kind, the event outdates nothing that the run saw: the key is spared it, and does not run again.
 */

const VERSIONS_KEPT = 32;
/** How many of the previous run's versions stay. Their events may still be on the way. */
const EARLIER_VERSIONS_KEPT = 4;

const eventId = (version = '', name = ''): string => `${version} ${name}`;

export class OwnEvents {
  readonly #versions: string[] = [];
  readonly #spared: { kind: string; event: string }[] = [];
  readonly #read = new Set<string>();

  /** The function is shown a kind, or an object is looked up in order to write it. */
  read(kindOrObjectId: string): void {
    this.#read.add(kindOrObjectId);
  }

  hasRead(kindOrObjectId: string): boolean {
    return this.#read.has(kindOrObjectId);
  }

  made(version: string): void {
    if (this.#versions.push(version) > VERSIONS_KEPT) this.#versions.shift();
  }

  spare(kind: string, name: string, version: string): void {
    this.#spared.push({ kind, event: eventId(version, name) });
  }

  toState(before: KeyState, succeeded: boolean): Pick<KeyState, 'echoes' | 'spared'> {
    // The run may have read the kind after the write.
    const spared = this.#spared.flatMap(({ kind, event }) => (succeeded && !this.#read.has(kind) ? event : []));
    const earlier = before.echoes?.slice(-EARLIER_VERSIONS_KEPT) ?? [];
    return {
      echoes: this.#versions.length > 0 ? [...earlier, ...this.#versions].slice(-VERSIONS_KEPT) : before.echoes,
      spared: spared.length > 0 ? spared.slice(-CAUSE_LIMIT) : undefined,
    };
  }
}

export function wokenByItself(causes: Cause[], { echoes }: KeyState): boolean {
  return causes.length > 0 && causes.every(({ version }) => version !== undefined && echoes?.includes(version));
}

/** Whether nothing has happened since the key's last run but the events that it was to be spared. */
export function nothingNew({ spared, putOff, nextAt = Infinity }: KeyState, causes: Cause[], now: number): boolean {
  // Every wake but a timer's leaves a cause, so the causes tell all. A full list of them may have lost one.
  if (!spared || putOff || nextAt <= now || causes.length === 0 || causes.length >= CAUSE_LIMIT) return false;
  return causes.every(({ version, name }) => spared.includes(eventId(version, name)));
}
