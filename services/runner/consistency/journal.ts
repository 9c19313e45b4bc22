import type { Metadata, ResourceRef } from '../../../lib/kube/types.ts';
import { UNKNOWN_VERSION, type KeyState, type LastWrittenVersions } from '../../../lib/store/key-state.ts';
import { nameOf } from '../../../lib/store/names.ts';
import { eventOf, RUNNING_CAUSE_LIMIT } from '../../../lib/store/queue.ts';
import { reached } from '../../../lib/store/resource-version.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';
import { cacheHolds, later, versionOf } from './read-your-writes.ts';

const VERSIONS_KEPT = 32;
/** How many of the previous run's versions stay. Their events may still be on the way. */
const EARLIER_VERSIONS_KEPT = 4;

export type Place = Pick<Metadata, 'name' | 'namespace'>;

type Kind = { groupKind: string; info: ResourceRef };
type Target = Kind & { key: string };

/** One write. Its sender fills it in as the answer comes. */
export interface Entry {
  /** For the key's history. A write that was skipped has none. */
  line?: string;
  /** Absent for a `ctx.request` that changes no object of a declared kind. */
  kind?: Kind;
  /** Absent until the server has generated the name, and for the deletion of a collection. */
  place?: Place;
  /** What the key must never again read behind. `UNKNOWN_VERSION` while it has no answer, and none if it was refused. */
  version?: string;
  /** The version in the event that it causes. By these the hot-loop guard tells a key's own wakes from others. */
  event?: string;
  /** It applied a child that the run had not looked at. Unless the run reads it, its event need not wake the key. */
  unread?: boolean;
  /** The runner made it for its own records, and its event need not wake the key. */
  spared?: boolean;
}

const lastOf = (entries: Entry[], groupKind: string, from?: string): string | undefined =>
  entries.reduce((last, { kind, version }) => (kind?.groupKind === groupKind ? later(last, version) : last), from);

const isNamedIn = ({ info }: Kind, { kind, place }: Entry): boolean =>
  place !== undefined && kind?.info.apiVersion === info.apiVersion;

const eventsOf = (entries: Entry[]): string[] =>
  entries.slice(-RUNNING_CAUSE_LIMIT).map(({ event, place }) => eventOf({ version: event, name: nameOf(place!) }));

/** What a run knows that the cache may not: the key's earlier writes, its own, and what it has read live. */
export class Journal {
  /** By kind: the last write of the key's earlier runs. */
  readonly earlier: LastWrittenVersions;
  /**
   * For the kinds that the key prunes: the last apply of its earlier runs. That is kept apart from the other writes,
   * because a delete gives no version, and every prune that deleted would send the next to the API server.
   */
  readonly appliedEarlier: Record<string, string>;
  /** The ids of the objects that were looked up in order to be written. */
  readonly lookedUp = new Set<string>();
  /** The writes that were not made because the primary is being deleted. */
  readonly heldBack: string[] = [];
  /** What the run's reads could have seen: `KIND`, `KIND namespace/`, or `KIND namespace/name`. */
  readonly #read = new Set<string>();
  readonly #writes: Entry[] = [];
  /** The same, by kind, and then by the version that names the object, if any did when the write was added. */
  readonly #writesByKind = new Map<string, Map<string | undefined, Entry[]>>();
  readonly #applies: Entry[] = [];
  readonly #applied = new Set<string>();
  /** By object id. `UNKNOWN_VERSION` when only the API server can say what became of it. */
  readonly #objects = new Map<string, Stored | typeof UNKNOWN_VERSION>();
  /** By object id. */
  readonly #writesOf = new Map<string, Entry[]>();

  constructor(before: Pick<KeyState, 'lastWritten' | 'applied'>, primaryKind: string) {
    this.earlier = { ...before.lastWritten };
    this.appliedEarlier = { ...before.applied };
    this.#read.add(primaryKind);
  }

  /** The run has read one object, by its name in the store, or has listed a namespace, or with neither, all of them. */
  read(groupKind: string, { name, namespace }: Partial<Place>): void {
    const part = name ?? (namespace && `${namespace}/`);
    this.#read.add(part ? `${groupKind} ${part}` : groupKind);
  }

  #mayHaveRead(groupKind: string, place: Place): boolean {
    const parts = [groupKind, `${groupKind} ${place.namespace}/`, `${groupKind} ${nameOf(place)}`];
    return parts.some((each) => this.#read.has(each));
  }

  /** Answers cross on the way, so what was seen counts only if it is known to hold every write of the object. */
  object(id: string): Stored | typeof UNKNOWN_VERSION | undefined {
    const seen = this.#objects.get(id);
    if (typeof seen !== 'object') return seen;
    const holdsAll = this.#writesOf.get(id)?.every(({ version }) => cacheHolds(versionOf(seen), version)) ?? true;
    return holdsAll ? seen : UNKNOWN_VERSION;
  }

  /** The entry writes to this object. */
  writing(id: string, entry: Entry): void {
    this.#objects.set(id, UNKNOWN_VERSION);
    this.#writesOf.set(id, [...(this.#writesOf.get(id) ?? []), entry]);
  }

  /** Of two answers that cross on the way, the newer stays. */
  saw(id: string, stored: Stored | undefined): void {
    const known = this.#objects.get(id);
    if (stored && typeof known === 'object' && reached(versionOf(known), versionOf(stored))) return;
    this.#objects.set(id, stored ?? UNKNOWN_VERSION);
  }

  add(entry: Entry): Entry {
    this.#writes.push(entry);
    if (!entry.kind) return entry;
    const { groupKind, info } = entry.kind;
    const byVersion = this.#writesByKind.get(groupKind) ?? new Map<string | undefined, Entry[]>();
    const namedIn = entry.place && info.apiVersion;
    const alike = byVersion.get(namedIn) ?? [];
    alike.push(entry);
    this.#writesByKind.set(groupKind, byVersion.set(namedIn, alike));
    return entry;
  }

  /** A `ctx.apply` begins, which may take any number of writes. */
  applying(address: Target): Entry {
    const entry = { kind: address, version: UNKNOWN_VERSION };
    this.#applied.add(`${address.groupKind} ${address.key}`);
    this.#applies.push(entry);
    return entry;
  }

  hasApplied({ groupKind, key }: Target): boolean {
    return this.#applied.has(`${groupKind} ${key}`);
  }

  /** This run's last write of a kind. */
  written(groupKind: string): string | undefined {
    return lastOf(this.#writes, groupKind);
  }

  /** The last of this run's writes that may have changed any object of the kind, as `object` cannot tell which. */
  writtenUnnamed(of: Kind): string | undefined {
    // Every read asks this, so it must not go through all the writes of a run that makes thousands.
    const unnamed = [...(this.#writesByKind.get(of.groupKind) ?? [])].flatMap(([namedIn, entries]) =>
      namedIn === of.info.apiVersion ? [] : entries.filter((entry) => !isNamedIn(of, entry)),
    );
    return lastOf(unnamed, of.groupKind);
  }

  /** The objects that this run has written. Nothing if they cannot all be named in this version of the kind. */
  places(of: Kind): Place[] | undefined {
    const places = new Map<string, Place>();
    for (const entry of this.#writes) {
      if (entry.kind?.groupKind !== of.groupKind || (!entry.place && entry.version === undefined)) continue;
      if (!isNamedIn(of, entry)) return undefined;
      places.set(nameOf(entry.place!), entry.place!);
    }
    return [...places.values()];
  }

  get lines(): string[] {
    return this.#writes.flatMap(({ line }) => line ?? []);
  }

  /** The events that outdate nothing which the run saw. It may have read the object after the write. */
  get spared(): string[] {
    const spared = this.#writes.filter(
      ({ spared, unread, event, kind, place }) =>
        spared || (unread && event && !this.#mayHaveRead(kind!.groupKind, place!)),
    );
    return eventsOf(spared);
  }

  spare(version: string): void {
    const write = this.#writes.findLast(({ event }) => event === version);
    if (write?.place) write.spared = true;
  }

  /** The events of all its writes. */
  get events(): string[] {
    return eventsOf(this.#writes.filter(({ event, place }) => event && place));
  }

  toState(ownVersions?: string[]): Pick<KeyState, 'lastWritten' | 'applied' | 'ownVersions'> {
    const lastWritten = { ...this.earlier };
    for (const { kind, version } of this.#writes) {
      if (kind && version !== undefined) lastWritten[kind.groupKind] = later(lastWritten[kind.groupKind], version)!;
    }
    const applied = Object.entries(this.appliedEarlier)
      .map(([groupKind, earlier]) => [groupKind, lastOf(this.#applies, groupKind, earlier)!] as const)
      .filter(([, version]) => version !== UNKNOWN_VERSION);
    const events = this.#writes.flatMap(({ event }) => event ?? []);
    if (events.length > 0) ownVersions = [...(ownVersions?.slice(-EARLIER_VERSIONS_KEPT) ?? []), ...events];
    return {
      lastWritten,
      applied: applied.length > 0 ? Object.fromEntries(applied) : undefined,
      ownVersions: ownVersions?.slice(-VERSIONS_KEPT),
    };
  }
}
