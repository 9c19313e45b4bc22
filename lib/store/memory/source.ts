import { behind, reached } from '../resource-version.ts';
import type { Ahead, CacheRead, Query } from '../key-runs.ts';
import { EMPTY_SOURCE, type Change, type CachedObject, type SourceState, type Wake } from '../source-cache.ts';

export function addTo<K, V>(sets: Map<K, Set<V>>, key: K, value: V): void {
  const set = sets.get(key);
  if (set) set.add(value);
  else sets.set(key, new Set<V>().add(value));
}

export function removeFrom<K, V>(sets: Map<K, Set<V>>, key: K, value: V): void {
  const set = sets.get(key);
  if (set?.delete(value) && set.size === 0) sets.delete(key);
}

/** One source's cache, and who waits on it. A member is a function's name and a key, joined by NUL. */
export class MemorySource {
  state: SourceState = { ...EMPTY_SOURCE };
  readonly leases = new Map<string, { replica: string; token: string }>();
  readonly entries = new Map<string, CachedObject>();
  readonly dependents = new Map<string, Set<string>>();
  readonly woken = new Map<string, Wake>();
  /** The keys that have seen a state newer than this cache: at a known resourceVersion, and at an unknown one. */
  readonly ahead = new Map<string, string>();
  readonly adrift = new Set<string>();
  /** Versions, by that version and the member that it need not wake. */
  readonly spared = new Map<string, string>();
  readonly #tagged = new Map<string, Set<string>>();

  change({ name, digest, stored, tag, untag }: Change): void {
    for (const each of untag) removeFrom(this.#tagged, each, name);
    for (const each of tag) addTo(this.#tagged, each, name);
    const kept = stored ?? this.entries.get(name);
    if (digest && kept) this.entries.set(name, { ...kept, digest });
    else this.entries.delete(name);
  }

  answer(view: string, find: Query['find']): CacheRead {
    const { checkpoint, stamp, views } = this.state;
    if (checkpoint === '' || !views.includes(view)) return { checkpoint: '', stamp, entries: [] };
    const entries: CachedObject[] = [];
    const prefix = 'tag' in find && find.namespace ? `${find.namespace}/` : '';
    for (const name of 'name' in find ? [find.name] : this.#withTags(find)) {
      const entry = name.startsWith(prefix) && this.entries.get(name);
      if (entry) entries.push(entry);
    }
    return { checkpoint, stamp, entries };
  }

  #withTags({ tag, orTag }: { tag: string; orTag?: string }): Iterable<string> {
    const [names = [], more] = [this.#tagged.get(tag), orTag && this.#tagged.get(orTag)];
    return more ? new Set([...names, ...more]) : names;
  }

  noteAhead(member: string, { resourceVersion }: Ahead): void {
    if (resourceVersion === undefined) this.adrift.add(member);
    else if (!reached(this.state.checkpoint, resourceVersion)) this.ahead.set(member, resourceVersion);
  }

  spare(member: string, version: string): void {
    if (behind(this.state.checkpoint, version)) this.spared.set(`${version}\0${member}`, version);
  }

  forgetReached(): void {
    for (const versions of [this.ahead, this.spared]) {
      for (const [key, version] of versions) if (reached(this.state.checkpoint, version)) versions.delete(key);
    }
  }

  /** The keys to wake when a sync ends: those that saw a newer state than the cache, and those that read these views. */
  settle(views: string[]): string[] {
    const members = [...this.ahead.keys(), ...this.adrift];
    this.ahead.clear();
    this.adrift.clear();
    this.spared.clear();
    if (views.length === 0) return members;
    const waiting = [...this.dependents].filter(([viewTag]) => views.some((view) => viewTag.startsWith(`${view}|`)));
    return members.concat(waiting.flatMap(([, dependents]) => [...dependents]));
  }
}
