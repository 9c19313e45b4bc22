// What counts as wrong with the way that a trial has ended.
import { differencesOf, surplusOf } from './compare.ts';
import type { Play } from './play.ts';
import { labelOf, shownName, type KeyReport, type Write } from './protocol.ts';
import { findingsOf, type Finding } from './sentences.ts';
import type { End } from './stage.ts';
import { OBSERVED, withSameKinds } from './state.ts';

/** The same in every trial. */
export function keyName(namespace: string, { key, primary, function: name }: KeyReport): string {
  const [first = '', second] = key.split('/');
  return primary
    ? `${primary.kind} ${shownName(namespace, second ? { namespace: first, name: second } : { name: first })}`
    : name;
}

export function endlessKeys({ namespace, report }: Play): Finding[] {
  return report.keys.flatMap((key) => {
    const name = keyName(namespace, key);
    return key.endless
      ? { id: `endless ${name}`, text: `${name} never settles, as its runs keep writing, last by ${key.endless}` }
      : [];
  });
}

/** `excused` has the names of those that also fail with no fault. */
export function failingKeys(namespace: string, keys: KeyReport[], excused: string[] = []): Finding[] {
  return keys.flatMap((key) => {
    const name = keyName(namespace, key);
    return key.error === undefined || excused.includes(name)
      ? []
      : { id: `fails ${name}`, text: `${name} fails: ${key.error}` };
  });
}

export function differences(first: End, second: End, trial: End): Finding[] {
  return findingsOf(differencesOf(...withSameKinds(first.state, second.state, trial.state)));
}

/** The end may be right although something was lost on the way. What the functions have made since the fault is theirs. */
export function extraDeletions(play: Play, clean: Write[][], stableNames: string[]): Finding[] {
  const victims = (writes: Write[]): Map<string, string> =>
    new Map(
      writes.flatMap((write) =>
        write.verb === 'delete' && write.object ? [[write.object.uid, labelOf(write, stableNames)]] : [],
      ),
    );
  const count = (labels: Iterable<string>, label: string): number =>
    [...labels].filter((each) => each === label).length;
  const lost = [...victims(play.writes)].filter(([uid]) => play.precious.has(uid));
  return lost.flatMap(([uid, label]) => {
    const usual = Math.max(...clean.map((writes) => count(victims(writes).values(), label)));
    if (count(new Map(lost).values(), label) <= usual) return [];
    const { what, name } = play.writes.find(({ verb, object }) => verb === 'delete' && object?.uid === uid)!;
    return { id: label, text: `${what} ${name} is deleted on the way, and should not be` };
  });
}

/** After the primaries' deletion: finalizers that stay on, and whatever else is left that a clean run does not leave. */
export function leftovers(namespace: string, clean: End, trial: End): Finding[] {
  const [wanted, found] = withSameKinds(clean.state, trial.state);
  const isGoing = (kind: string, name: string): boolean =>
    trial.objects.some(
      (each) => each.kind === kind && shownName(namespace, each.metadata) === name && each.metadata.deletionTimestamp,
    );
  const surplus = surplusOf(wanted, found).filter(
    ({ place: [kind, name], path }) => kind === OBSERVED || path.length === 2 || !isGoing(kind!, name!),
  );
  const stuck = (difference: (typeof surplus)[number]): KeyReport | undefined => {
    const [kind = '', name = ''] = difference.place;
    return isGoing(kind, name) ? trial.keys.find((key) => keyName(namespace, key) === `${kind} ${name}`) : undefined;
  };
  const finalizing = surplus.flatMap((each) => stuck(each) ?? []);
  if (finalizing.length === 0) return findingsOf(surplus, 'after the deletion, ');
  // Their children stay too, which says nothing more.
  return finalizing.map((key) => stuckFinalizer(namespace, key));
}

export function stuckFinalizer(namespace: string, key: KeyReport): Finding {
  const name = keyName(namespace, key);
  const waits = key.waitingFor ? `, as it waits for ${key.waitingFor}` : '';
  const why = key.error === undefined ? waits : `, as it fails: ${key.error}`;
  return { id: `stuck ${name}`, text: `the finalizer of ${name} never comes off${why}` };
}
