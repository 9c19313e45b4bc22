// Judges one scenario by what the test itself did and what its own watch saw. It shares no code with the platform.
import { isDeepStrictEqual } from 'node:util';
import type { History, Version } from './history.ts';
import { contentOf, ownerOf, pathOf, witnessOf, type Content, type Slot } from './objects.ts';
import type { Policy } from './scenario.ts';

/** What the actors have done. */
export interface Deeds {
  /** The path of the primary. */
  primary: string;
  slots: Slot[];
  /** By resourceVersion: who wrote it. Any other version is the platform's or the garbage collector's. */
  writes: Map<number, string>;
  /** By UID: who made it. Any other object is one that the function made. */
  makers: Map<string, 'person' | 'old-controller' | 'restore' | 'restore-with-managedFields'>;
  /** By UID: the resourceVersion at which a person agreed to its adoption. */
  consents: Map<string, number>;
  /** By UID: the primaries and other objects that an actor has deleted. */
  deletions: Map<string, Policy>;
}

/** Whether the function may not touch the object, at that resourceVersion. */
export const isPersons = ({ makers, consents }: Deeds, uid: string, at = Infinity): boolean =>
  makers.get(uid) === 'person' && !(at > (consents.get(uid) ?? Infinity));

const wantedIn = (primary: any, slot: Slot): Content | undefined =>
  primary.spec.children.find(({ name }: Slot) => name === slot.name);

/** What should never have happened, even if a later run has repaired it. */
export function harmDone(deeds: Deeds, history: History): string[] {
  return deeds.slots.flatMap((slot) => {
    const lives = [...Map.groupBy(history.of(pathOf(slot)), ({ uid }) => uid).values()];
    return lives.flatMap((life) =>
      life.slice(1).flatMap((version, index) => {
        const { at, uid, gone } = version;
        if (gone ? deeds.deletions.has(uid) : deeds.writes.has(at)) return [];
        let harm: string[];
        if (isPersons(deeds, uid, at)) harm = [`a person's object was ${gone ? 'deleted' : 'changed'}`];
        else if (gone) harm = harmOfDeletion(deeds, history, slot, life);
        else harm = harmOfChange(deeds, life[index]!, version);
        return harm.map((each) => `${slot.name} at ${at}: ${each}`);
      }),
    );
  });
}

function harmOfChange({ makers }: Deeds, before: Version, after: Version): string[] {
  const [had, has] = [contentOf(before.object), contentOf(after.object)];
  const [applied, applies] = [witnessOf(before.object), witnessOf(after.object)];
  // These bring fields that count as the function's own, though it has not applied them to this object.
  const inherited = ['old-controller', 'restore-with-managedFields'].includes(makers.get(after.uid)!);
  const harm: string[] = [];
  for (const [field, value] of Object.entries(had.fields)) {
    if (field in applies) continue;
    if (applied[field] === value) {
      if (field in has.fields) harm.push(`the dropped field ${field} stayed`);
    } else if (has.fields[field] !== value && (!inherited || field === 'note')) {
      harm.push(`somebody else's field ${field} was lost`);
    }
  }
  if (!applies.replicas && has.replicas !== had.replicas) {
    harm.push(`it was scaled from ${had.replicas} to ${has.replicas}, though no count was applied`);
  }
  return harm;
}

function harmOfDeletion({ primary, deletions }: Deeds, history: History, slot: Slot, life: Version[]): string[] {
  const [first, last] = [life[0]!, life.at(-1)!];
  if (slot.keep) return ['a kept child was deleted'];
  const owner = ownerOf(last.object);
  if (!owner) return ['an object with no owner was deleted'];
  // The garbage collector also deletes a child that it learns of only after its owner was orphaned.
  const collected = last.object.metadata.ownerReferences !== undefined;
  const versions = history.of(primary).filter(({ at }) => at < last.at);
  const ending = versions.some(({ uid, gone, object }) => uid === owner && (gone || object.metadata.deletionTimestamp));
  if (ending && (collected || deletions.get(owner) !== 'Orphan')) return [];
  // A spec may change while a deletion is on its way, so any spec in the child's lifetime can be the reason.
  const specs = versions.filter((_, index) => (versions[index + 1]?.at ?? Infinity) > first.at);
  return specs.some(({ object }) => !wantedIn(object, slot))
    ? []
    : ['a child that was wanted all its life was deleted'];
}

/** What the function has yet to do for the primary as it is now. */
export function workLeft(deeds: Deeds, history: History): string[] {
  const primary = history.now(deeds.primary);
  // A run in which an apply is refused does not prune.
  const prunes = !primary || blockedSlots(deeds, history).length === 0;
  return deeds.slots.flatMap((slot) => {
    const object = history.now(pathOf(slot));
    if (object && isPersons(deeds, object.metadata.uid)) return [];
    const wanted = primary && wantedIn(primary, slot);
    let left: string[] = [];
    if (wanted) left = object ? shortOf(wanted, object, primary.metadata.uid) : ['it is missing'];
    else if (object && prunes) left = leftOver(deeds, history, slot, object);
    return left.map((each) => `${slot.name}: ${each}`);
  });
}

/** Those that the primary wants and a person's object has. */
export function blockedSlots(deeds: Deeds, history: History): Slot[] {
  const primary = history.now(deeds.primary);
  return deeds.slots.filter(
    (slot) => wantedIn(primary, slot) && isPersons(deeds, history.now(pathOf(slot))?.metadata.uid),
  );
}

function shortOf(wanted: Content, object: any, primary: string): string[] {
  const { fields, replicas } = contentOf(object);
  const witness = { ...wanted.fields, ...(wanted.replicas && { replicas: String(wanted.replicas) }), for: primary };
  return [
    ownerOf(object) !== primary && 'it does not name the primary as its owner',
    !isDeepStrictEqual(witnessOf(object), witness) && 'the last spec has not been applied',
    Object.entries(wanted.fields).some(([field, value]) => fields[field] !== value) && 'a field has another value',
    wanted.replicas !== undefined && wanted.replicas !== replicas && 'it has another replica count',
    'legacy' in fields && "the old controller's field is still there",
  ].filter((each) => each !== false);
}

/** Of an object that no spec wants. */
function leftOver({ primary, makers, deletions }: Deeds, history: History, slot: Slot, object: any): string[] {
  const { uid, ownerReferences } = object.metadata;
  const [live, owner] = [history.now(primary)?.metadata.uid, ownerOf(object)];
  if (ownerReferences && (owner !== live || makers.get(uid) === 'old-controller')) return ['it was not deleted'];
  // The last primary that the function has made it a child of. What it has never applied is not its own to delete.
  const life = history.of(pathOf(slot)).filter((version) => version.uid === uid);
  const parent = life.map((version) => witnessOf(version.object).for && ownerOf(version.object)).findLast(Boolean);
  if (!parent) return [];
  if (slot.keep) return live && owner === live ? ['prune has not let go of it'] : [];
  if (parent === live) return ['it was not pruned'];
  if (deletions.get(parent) !== 'Orphan') return ['it has outlived its primary'];
  return owner ? ['it still names the primary that orphaned it'] : [];
}
