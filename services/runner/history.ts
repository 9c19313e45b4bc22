import { HISTORY_LIMIT, type RunRecord } from '../../lib/store/key-state.ts';

/** A key's last runs, newest first. The list is short, so runs that say nothing new must not push out those that do. */

const byTheClock = ({ causes }: RunRecord): boolean =>
  causes.every(
    ({ reason }) => reason === 'retry' || reason === 'timer' || reason === 'resync' || reason === 'schedule',
  );

const story = ({ handler, outcome, error, causes, writes, heldBack, waitingFor }: RunRecord): string =>
  JSON.stringify([handler, outcome, error, causes.map(({ reason }) => reason), writes, heldBack, waitingFor]);

function fold(newer: RunRecord, older: RunRecord): RunRecord {
  const count = (newer.folded?.count ?? 1) + (older.folded?.count ?? 1);
  return { ...newer, folded: { count, since: older.folded?.since ?? older.at } };
}

/** How many of the newest entries did not succeed. */
function unsuccessful(history: RunRecord[]): number {
  const success = history.findIndex(({ outcome }) => outcome === 'success' || outcome === 'requeue');
  return success === -1 ? history.length : success;
}

export function remember(record: RunRecord, history: RunRecord[]): RunRecord[] {
  const [last, ...earlier] = history;
  if (last && byTheClock(record) && story(record) === story(last)) return [fold(record, last), ...earlier];
  const all = [record, ...history];
  if (unsuccessful(all) <= HISTORY_LIMIT) return all.slice(0, HISTORY_LIMIT);
  // The oldest entry is the run that began the failure. It stays, and the two after it become one.
  return all.toSpliced(-3, 2, fold(all.at(-3)!, all.at(-2)!));
}

/** When the first run began of those that have failed in a row. */
export function failingSince(history: RunRecord[]): number | undefined {
  const first = history[unsuccessful(history) - 1];
  return first?.folded?.since ?? first?.at;
}
