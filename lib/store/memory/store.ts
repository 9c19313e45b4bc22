import { randomUUID } from 'node:crypto';
import { systemClock, type Clock } from '../../base/clock.ts';
import { FAN_OUT_ABOVE, type Lane } from '../../queue/queue.ts';
import type { Cause, KeyState, LastWrittenVersions } from '../key-state.ts';
import type { ReplicaReport } from '../report.ts';
import type { LogLine, StoredLogLine } from '../run-logs.ts';
import type { KeyCounts, KeyDetails } from '../inspection.ts';
import {
  CAUSE_LIMIT,
  type Begin,
  type Begun,
  type CacheRead,
  type Dependency,
  type Failure,
  type Finish,
  type Lock,
  type Query,
} from '../key-runs.ts';
import { TOPICS, type ClockMarks } from '../outside.ts';
import type { Page } from '../pages.ts';
import type { ActiveFunction, Replica, Roster } from '../registry.ts';
import { reached } from '../resource-version.ts';
import {
  EMPTY_SOURCE,
  WAKE_LIMIT,
  type CachedObject,
  type Commit,
  type Lease,
  type Scanned,
  type SourceState,
  type Wake,
} from '../source-cache.ts';
import type { StateStore } from '../store.ts';
import { Superseded } from '../superseded.ts';
import { MemoryLimits } from './limits.ts';
import { MemoryLogs } from './logs.ts';
import { addTo, MemorySource, removeFrom } from './source.ts';

class MemoryFunction {
  readonly states = new Map<string, KeyState>();
  readonly locks = new Map<string, { token: string; unsure: Set<string> }>();
  readonly causes = new Map<string, Cause[]>();
  readonly dependencies = new Map<string, Dependency[]>();
  readonly failing = new Map<string, Failure>();
  readonly floor: LastWrittenVersions = {};
  readonly logs = new MemoryLogs();
  readonly clock: { holder?: string; marks?: ClockMarks } = {};
}

const memberOf = ({ functionName, key }: { functionName: string; key: string }): string => `${functionName}\0${key}`;
const same = (a: Dependency, b: Dependency): boolean => a.viewTag === b.viewTag && a.source === b.source;

/** The embedded store. Objects are shared by reference, so callers never change what they put or get. */
export class MemoryStore implements StateStore {
  readonly #clock: Clock;
  readonly #epoch = randomUUID();
  #version = '';
  readonly #replicas = new Map<string, { replica: Replica; report: ReplicaReport; expiresAt: number }>();
  readonly #registry = new Map<string, ActiveFunction>();
  readonly #sources = new Map<string, MemorySource>();
  readonly #functions = new Map<string, MemoryFunction>();
  readonly #limits = new MemoryLimits((name) => this.#registry.get(name)?.activation);

  constructor(clock: Clock = systemClock) {
    this.#clock = clock;
  }

  async heartbeat(replica: Replica, report: ReplicaReport, ttlMs: number): Promise<Roster> {
    const now = this.#clock.now();
    this.#replicas.set(replica.id, { replica, report, expiresAt: now + ttlMs });
    for (const [id, { expiresAt }] of this.#replicas) if (expiresAt <= now) this.#replicas.delete(id);
    const replicas = [...this.#replicas.values()].map((each) => each.replica);
    return { epoch: this.#epoch, version: this.#version, now, replicas };
  }

  async leave(replica: string): Promise<void> {
    this.#replicas.delete(replica);
  }

  async reports(): Promise<(Replica & { report: ReplicaReport })[]> {
    return [...this.#replicas.values()].map(({ replica, report }) => ({ ...replica, report }));
  }

  async registry(): Promise<{ version: string; functions: ActiveFunction[] }> {
    return { version: this.#version, functions: [...this.#registry.values()] };
  }

  async register(version: string, name: string, active: ActiveFunction | undefined): Promise<boolean> {
    if (version !== this.#version) return false;
    this.#version = randomUUID();
    this.#function(name);
    if (active) this.#registry.set(name, active);
    else this.#registry.delete(name);
    return true;
  }

  async acquire({ role, source: id, token }: Lease, replica: string): Promise<SourceState | undefined> {
    const source = this.#source(id);
    const holder = source.leases.get(role)?.replica ?? replica;
    if (holder !== replica && (this.#replicas.get(holder)?.expiresAt ?? 0) > this.#clock.now()) return undefined;
    source.leases.set(role, { replica, token });
    if (role === 'ingest') source.state = { ...source.state, term: token, sequence: 0 };
    return source.state;
  }

  async release(role: Lease['role'], source: string, replica: string): Promise<void> {
    const leases = this.#sources.get(source)?.leases;
    if (leases?.get(role)?.replica === replica) leases.delete(role);
  }

  async load(id: string, names: string[]): ReturnType<StateStore['load']> {
    const source = this.#sources.get(id);
    return { state: source?.state ?? EMPTY_SOURCE, digests: names.map((n) => source?.entries.get(n)?.digest) };
  }

  async scan(id: string): Promise<Page<Scanned>> {
    const entries = this.#sources.get(id)?.entries ?? [];
    return { items: Array.from(entries, ([name, { digest, object }]) => ({ name, digest, object })) };
  }

  async commit(lease: Lease, commit: Commit): Promise<Wake[] | undefined> {
    const source = this.#sources.get(lease.source);
    if (!source || source.leases.get(lease.role)?.token !== lease.token) throw new Superseded('lease lost');
    if (commit.term !== undefined && commit.term !== source.state.term) return undefined;
    for (const wake of commit.handed ?? []) source.woken.delete(memberOf(wake));
    for (const change of commit.changes ?? []) source.change(change);
    for (const { cause, lane, keys, viewTags, owners = [] } of commit.signals ?? []) {
      for (const [functionName, key] of keys) this.#wake(source, memberOf({ functionName, key }), lane, cause);
      for (const viewTag of viewTags) {
        const readers = source.dependents.get(viewTag);
        const fansOut = lane === 'fresh' && readers && readers.size > FAN_OUT_ABOVE;
        readers?.forEach((each) => this.#wake(source, each, fansOut ? 'fan-out' : lane, cause));
      }
      for (const member of owners.flatMap((viewTag) => [...(source.dependents.get(viewTag) ?? [])])) {
        if (!source.spared.has(`${cause.version}\0${member}`)) this.#wake(source, member, lane, cause);
      }
    }
    if (commit.settle) {
      for (const member of source.settle(commit.settle.views))
        this.#wake(source, member, 'backlog', commit.settle.cause);
    }
    source.state = { ...source.state, ...commit.state };
    if (commit.state?.checkpoint) source.forgetReached();
    const wakes: Wake[] = [];
    if (source.state.checkpoint === '') return wakes;
    for (const wake of source.woken.values()) if (wakes.push(wake) === WAKE_LIMIT) break;
    return wakes;
  }

  async begin(lock: Lock, { activation, primary, owns }: Begin): Promise<Begun> {
    if (this.#registry.get(lock.functionName)?.activation !== activation) throw new Superseded('not current');
    const fn = this.#function(lock.functionName);
    const { key } = lock;
    const earlier = fn.locks.get(key);
    fn.locks.set(key, { token: lock.token, unsure: earlier?.unsure ?? new Set() });
    const causes = fn.causes.get(key) ?? [];
    fn.causes.delete(key);
    const answer = primary && this.#source(primary.source).answer(primary.view, { name: key });
    const uid = answer?.entries[0]?.digest.uid;
    if (uid) for (const { source, viewTag } of owns) this.#depend(fn, lock, { source, viewTag: viewTag + uid });
    const state = fn.states.get(key);
    const unsure = earlier ? [...earlier.unsure] : [];
    return { state, floor: state ? {} : { ...fn.floor }, causes, interrupted: !!earlier, unsure, primary: answer };
  }

  async read(lock: Lock, { source, view, find, viewTags, writing }: Query): Promise<CacheRead> {
    const fn = this.#holding(lock, writing);
    const answer = this.#source(source).answer(view, find);
    if (answer.checkpoint !== '') for (const viewTag of viewTags) this.#depend(fn, lock, { source, viewTag });
    return answer;
  }

  async lookUp({ source, view, find }: Pick<Query, 'source' | 'view' | 'find'>): Promise<CacheRead> {
    return this.#source(source).answer(view, find);
  }

  async announceWrite(lock: Lock, kind: string): Promise<void> {
    this.#holding(lock, kind);
  }

  async spare(lock: Lock, source: string, resourceVersion: string): Promise<void> {
    if (this.#functions.get(lock.functionName)?.locks.get(lock.key)?.token !== lock.token) return;
    this.#source(source).spare(memberOf(lock), resourceVersion);
  }

  async finish(lock: Lock, { state, floor, keep, ahead, failure }: Finish): Promise<boolean> {
    const fn = this.#holding(lock);
    const { key } = lock;
    fn.locks.delete(key);
    if (state) fn.states.set(key, state);
    else fn.states.delete(key);
    if (failure) fn.failing.set(key, failure);
    else fn.failing.delete(key);
    for (const [kind, mark] of Object.entries(floor ?? {})) {
      if (!reached(fn.floor[kind] ?? '', mark)) fn.floor[kind] = mark;
    }
    if (keep) this.#prune(fn, lock, keep);
    let again = false;
    for (const each of ahead) {
      const source = this.#source(each.source);
      if (source.state.stamp !== each.stamp) again = true;
      else source.noteAhead(memberOf(lock), each);
      if (each.resourceVersion === undefined) this.#depend(fn, lock, { source: each.source, viewTag: '' });
    }
    if (again) this.#addCause(lock.functionName, key, { reason: 'synced', at: this.#clock.now() });
    return again;
  }

  async addCause(functionName: string, keys: string[], cause: Cause): Promise<void> {
    for (const key of keys) this.#addCause(functionName, key, cause);
  }

  async keys(functionName: string): Promise<Page<string>> {
    return { items: [...(this.#functions.get(functionName)?.states.keys() ?? [])] };
  }

  async inspect(functionName: string, key: string): Promise<KeyDetails> {
    const fn = this.#functions.get(functionName);
    const lock = fn?.locks.get(key);
    return {
      state: fn?.states.get(key),
      running: lock !== undefined,
      turnInMs: lock && this.#limits.turnInMs(lock.token, this.#clock.now()),
      causes: [...(fn?.causes.get(key) ?? [])],
      dependencies: (fn?.dependencies.get(key) ?? []).filter(({ viewTag }) => viewTag !== ''),
    };
  }

  async peek(source: string, name: string): Promise<CachedObject | undefined> {
    return this.#sources.get(source)?.entries.get(name);
  }

  async summary(id: string): Promise<{ state: SourceState; objects: number }> {
    const source = this.#sources.get(id);
    return { state: source?.state ?? EMPTY_SOURCE, objects: source?.entries.size ?? 0 };
  }

  async failing(functionName: string, limit: number): ReturnType<StateStore['failing']> {
    const all = [...(this.#functions.get(functionName)?.failing ?? [])];
    return { count: all.length, keys: all.slice(0, limit).map(([key, failure]) => ({ key, ...failure })) };
  }

  async failures(functionName: string): ReturnType<StateStore['failures']> {
    return { items: (await this.failing(functionName, Infinity)).keys };
  }

  async keyCounts(functionName: string): Promise<KeyCounts> {
    const fn = this.#functions.get(functionName);
    return { all: fn?.states.size ?? 0, failing: fn?.failing.size ?? 0 };
  }

  async appendLogs(functionName: string, lines: LogLine[]): Promise<void> {
    if (this.#registry.has(functionName)) this.#function(functionName).logs.append(lines, this.#clock.now());
  }

  async logs(functionName: string, after?: string): Promise<StoredLogLine[]> {
    return this.#functions.get(functionName)?.logs.after(after) ?? [];
  }

  async dependOn(lock: Lock, dependency: Dependency): Promise<void> {
    this.#depend(this.#holding(lock), lock, dependency);
  }

  async dependents(functionName: string, { source, viewTag }: Dependency): Promise<string[]> {
    const members = this.#sources.get(source)?.dependents.get(viewTag) ?? [];
    return Array.from(members, (member) => member.slice(functionName.length + 1));
  }

  async reserveTurn(lock: Lock, name: string, intervalMs: number): Promise<number> {
    this.#holding(lock);
    return this.#limits.reserve(lock, name, intervalMs, this.#clock.now());
  }

  async returnTurns(lock: Lock, name: string): Promise<void> {
    this.#limits.giveBack(lock, name, this.#clock.now());
  }

  async claimClock(functionName: string, activation: string, replica: string): ReturnType<StateStore['claimClock']> {
    if (this.#registry.get(functionName)?.activation !== activation) return undefined;
    const { clock } = this.#function(functionName);
    const { holder = replica } = clock;
    if (holder !== replica && (this.#replicas.get(holder)?.expiresAt ?? 0) > this.#clock.now()) return undefined;
    clock.holder = replica;
    return { marks: clock.marks };
  }

  async releaseClock(functionName: string, replica: string, marks?: ClockMarks): Promise<void> {
    const clock = this.#functions.get(functionName)?.clock;
    if (clock?.holder === replica) Object.assign(clock, { holder: undefined, marks: marks ?? clock.marks });
  }

  async holdings(): Promise<{ sources: string[]; functions: string[] }> {
    return { sources: [...this.#sources.keys()].filter((id) => id !== TOPICS), functions: [...this.#functions.keys()] };
  }

  async dropSource(version: string, source: string): Promise<boolean> {
    if (version === this.#version) this.#sources.delete(source);
    return version === this.#version;
  }

  async dropFunction(version: string, functionName: string): Promise<boolean> {
    if (version !== this.#version) return false;
    const fn = this.#function(functionName);
    for (const key of fn.dependencies.keys()) this.#prune(fn, { functionName, key }, []);
    this.#functions.delete(functionName);
    return true;
  }

  #source(id: string): MemorySource {
    let source = this.#sources.get(id);
    if (!source) this.#sources.set(id, (source = new MemorySource()));
    return source;
  }

  #function(name: string): MemoryFunction {
    let fn = this.#functions.get(name);
    if (!fn) this.#functions.set(name, (fn = new MemoryFunction()));
    return fn;
  }

  #holding(lock: Lock, writing?: string): MemoryFunction {
    const fn = this.#functions.get(lock.functionName);
    const held = fn?.locks.get(lock.key);
    if (!fn || held?.token !== lock.token) throw new Superseded('lock lost');
    if (writing) held.unsure.add(writing);
    return fn;
  }

  /** The empty view tag means that the key saw a state newer than the cache, at an unknown resourceVersion. */
  #depend(fn: MemoryFunction, lock: Lock, dependency: Dependency): void {
    const { dependents } = this.#source(dependency.source);
    const member = memberOf(lock);
    if (dependents.get(dependency.viewTag)?.has(member)) return;
    addTo(dependents, dependency.viewTag, member);
    const held = fn.dependencies.get(lock.key);
    if (held) held.push(dependency);
    else fn.dependencies.set(lock.key, [dependency]);
  }

  #prune(fn: MemoryFunction, of: { functionName: string; key: string }, keep: Dependency[]): void {
    const held = fn.dependencies.get(of.key) ?? [];
    if (held.length === keep.length && held.every((each, index) => same(each, keep[index]!))) return;
    const wanted = new Set(keep.map(({ source, viewTag }) => `${source}\0${viewTag}`));
    const kept = held.filter(({ source: id, viewTag }) => {
      if (wanted.has(`${id}\0${viewTag}`)) return true;
      const source = this.#sources.get(id);
      if (source) removeFrom(source.dependents, viewTag, memberOf(of));
      if (viewTag === '') source?.adrift.delete(memberOf(of));
      return false;
    });
    if (kept.length > 0) fn.dependencies.set(of.key, kept);
    else fn.dependencies.delete(of.key);
  }

  #wake(source: MemorySource, member: string, lane: Lane, cause: Cause): void {
    const split = member.indexOf('\0');
    const wake = { functionName: member.slice(0, split), key: member.slice(split + 1), lane };
    if (lane === 'fresh' || !source.woken.has(member)) source.woken.set(member, wake);
    this.#addCause(wake.functionName, wake.key, cause);
  }

  #addCause(functionName: string, key: string, cause: Cause): void {
    const { causes } = this.#function(functionName);
    const known = causes.get(key);
    if (!known) causes.set(key, [cause]);
    else if (known.at(-1) !== cause) known[Math.min(known.length, CAUSE_LIMIT - 1)] = cause;
  }
}
