import type { AppliedFields, KubeObject } from '../kube/types.ts';
import type { Manifest } from '../manifest/manifest.ts';
import type { Lane } from '../queue/queue.ts';
import type { Cause, KeyState, WriteMarks } from './key-state.ts';
import type { ReplicaReport, Role } from './report.ts';

/** The layout of everything kept in Redis. A store of a later format is refused. */
export const STORE_FORMAT = 1;

/** The most wakes that one commit hands back. */
export const WAKE_LIMIT = 1000;

/** The most causes kept for a key between two runs. */
export const CAUSE_LIMIT = 8;

/** The lease, term or lock that a call was made under is no longer the caller's. Nothing was changed. */
export class Superseded extends Error {
  override name = 'Superseded';
}

export interface Replica {
  id: string;
  roles: Role[];
  /** By function name: the revision that this replica can run, and since when. */
  offers: Record<string, { revision: string; since: number }>;
  /** It follows the ReconcileFunctions, and so may be chosen to look after them. */
  steward?: boolean;
  /** It keeps `SourceState.crd`, which the first release does not. */
  checksCrds?: true;
}

export interface Roster {
  /** Changes when the store was emptied or may have been rewound. */
  epoch: string;
  /** The live ones. */
  replicas: Replica[];
  /** Changes with the registry. */
  version: string;
}

/** The one revision of a function that is dispatched and run. */
export interface ActiveFunction {
  manifest: Manifest;
  revision: string;
  /** Random, and new each time a revision becomes current. Every key runs once per activation. */
  activation: string;
}

export interface Lease {
  role: 'ingest' | 'dispatch';
  source: string;
  /** For ingest, this is the term. */
  token: string;
}

/** What ingest found when it last compared a source's cache with the kind's CRD. */
export interface CrdCheck {
  /** Of the CRD that the cache was listed under: `UID/GENERATION`, `none`, `unknown`, or empty before any such list. */
  version: string;
  /** Those that were current by then. Their revisions may read the cache. */
  activations: string[];
}

export interface SourceState {
  /** Empty when no term is open. */
  term: string;
  sequence: number;
  /** Empty while the source is not synced. */
  checkpoint: string;
  /** The next term must list, although the cache stays readable until it does. */
  relist: boolean;
  /** Names the latest sync to have started. */
  sync: string;
  syncedAt: number;
  /** Changes whenever a sync ends or a view is built. */
  stamp: string;
  /** The views that every cached object has been judged by. */
  views: string[];
  /** By activation: when all of that function's keys were last queued. */
  passes: Record<string, number>;
  /** Only for a source whose content a CRD may decide. */
  crd?: CrdCheck;
}

export const EMPTY_SOURCE: Readonly<SourceState> = {
  term: '',
  sequence: 0,
  checkpoint: '',
  relist: false,
  sync: '',
  syncedAt: 0,
  stamp: '',
  views: [],
  passes: {},
  crd: undefined,
};

/** What dispatch remembers of an object, to judge its next event. */
export interface Digest {
  uid: string;
  resourceVersion: string;
  /** The last sync that saw it. */
  sync: string;
  /** Its last sight, from which the fingerprints' TTL runs. */
  seenAt: number;
  terminating?: true;
  tags: string[];
  /** For each view that it is in, the fingerprint last handed on. */
  views: Record<string, string>;
}

export interface Stored {
  object: KubeObject;
  applied?: AppliedFields;
}

export interface Entry extends Stored {
  digest: Digest;
}

export interface Wake {
  functionName: string;
  key: string;
  lane: Lane;
}

export interface Signal {
  cause: Cause;
  lane: Lane;
  /** Woken directly. */
  keys: [functionName: string, key: string][];
  /** Their dependents are woken. */
  viewTags: string[];
  /** Likewise, but for a dependent that is spared the cause's version. */
  owners?: string[];
}

export interface Change {
  name: string;
  /** Absent to delete the object. */
  digest?: Digest;
  /** Absent to keep the object as it is. */
  stored?: Stored;
  tag: string[];
  untag: string[];
}

/** One atomic step of dispatch. The parts apply in this order. */
export interface Commit {
  /** The step is refused unless this is the open term. */
  term?: string;
  /** Wakes that the queue now has. */
  handed?: Wake[];
  changes?: Change[];
  signals?: Signal[];
  /** Wakes all that depends on these views or read ahead of the cache. */
  settle?: { cause: Cause; views: string[] };
  state?: Partial<SourceState>;
}

/** The right to run a key. A later `begin` for that key, or a new epoch, ends it. */
export interface Lock {
  functionName: string;
  key: string;
  token: string;
}

export interface Query {
  source: string;
  view: string;
  find: { name: string } | { tag: string; namespace?: string };
  /** Registered for the key in the same step, if the source is synced. */
  viewTags: string[];
  /** Does `markWrite` for this kind in the same step. */
  writing?: string;
}

export interface Answer {
  /** Empty when the source is not synced or the view is not built. There are no entries then. */
  checkpoint: string;
  stamp: string;
  /** Whether or not they are in the view. */
  entries: Entry[];
}

export interface Dependency {
  source: string;
  viewTag: string;
}

export interface Begin {
  activation: string;
  primary?: { source: string; view: string };
  /** Each view tag is registered with the cached primary's UID appended. */
  owns: Dependency[];
}

export interface Begun {
  state?: KeyState;
  /** For a key with no state: the marks that the function's deleted keys left behind. */
  floor: WriteMarks;
  causes: Cause[];
  /** The run before this one never finished. */
  interrupted: boolean;
  /** The kinds that such runs had begun to write. */
  unsure: string[];
  primary?: Answer;
}

/** A run saw a source at `resourceVersion`, which its cache had not reached; without one, at no known version. */
export interface Ahead {
  source: string;
  stamp: string;
  resourceVersion?: string;
}

export interface Failure {
  failures: number;
  message: string;
  at: number;
}

export interface Finish {
  /** Absent to drop all of the key's state. */
  state?: KeyState;
  /** When dropping: marks to raise the function's floor to. */
  floor?: WriteMarks;
  /** The dependencies to keep. Absent to keep all. */
  keep?: Dependency[];
  ahead: Ahead[];
  failure?: Failure;
}

export interface Inspection {
  state?: KeyState;
  running: boolean;
  /** What has woken it since its last run began. */
  causes: Cause[];
  dependencies: Dependency[];
}

export interface Page<T> {
  items: T[];
  /** Absent on the last page. An item that is there throughout is on some page, and may be on two. */
  cursor?: string;
}

/**
 * All state but the queue. Every call is atomic, and rejects within seconds if the server is away.
 *
 * - An emptied or possibly rewound store starts a new epoch with nothing in it: no lease, lock or function survives.
 * - A lease is free when it is released or its holder's heartbeats have lapsed.
 * - A wake is written with the change that caused it, and handed back by each commit until it is acknowledged. While
 *   the source is not synced, wakes are held back.
 * - An object's name is `namespace/name`, or `name` when it has no namespace.
 */
export interface StateStore {
  heartbeat(replica: Replica, report: ReplicaReport, ttlMs: number): Promise<Roster>;
  leave(replica: string): Promise<void>;
  reports(): Promise<(Replica & { report: ReplicaReport })[]>;
  registry(): Promise<{ version: string; functions: ActiveFunction[] }>;
  /** Sets or removes a function, unless the registry has moved on from `version`. */
  register(version: string, name: string, active: ActiveFunction | undefined): Promise<boolean>;

  /** Nothing if another live replica holds it. For ingest it opens a term; the state is that of the same instant. */
  acquire(lease: Lease, replica: string): Promise<SourceState | undefined>;
  /** Does nothing unless this replica holds it. */
  release(role: Lease['role'], source: string, replica: string): Promise<void>;

  load(source: string, names: string[]): Promise<{ state: SourceState; digests: (Digest | undefined)[] }>;
  scan(source: string, cursor: string | undefined, objects: boolean): Promise<Page<Scanned>>;
  /** Throws `Superseded` under a lost lease; resolves to nothing when only the term is over. */
  commit(lease: Lease, commit: Commit): Promise<Wake[] | undefined>;

  /** Takes the lock and the key's causes. Throws `Superseded` unless the activation is current. */
  begin(lock: Lock, begin: Begin): Promise<Begun>;
  /** This, `markWrite` and `finish` throw `Superseded` under a lost lock. */
  read(lock: Lock, query: Query): Promise<Answer>;
  /** Notes, for a successor if this run never finishes, that a write of this kind is about to be sent. */
  markWrite(lock: Lock, kind: string): Promise<void>;
  /** The event at this version is the key's own doing, and need not wake it as an owner. Under a lost lock, nothing. */
  spare(lock: Lock, source: string, resourceVersion: string): Promise<void>;
  /** True, with a cause added, when the key must run again: a source that it read ahead of has synced since. */
  finish(lock: Lock, finish: Finish): Promise<boolean>;

  /** Records why these keys are about to be queued. */
  addCause(functionName: string, keys: string[], cause: Cause): Promise<void>;
  /** The keys that have state. */
  keys(functionName: string, cursor: string | undefined): Promise<Page<string>>;
  inspect(functionName: string, key: string): Promise<Inspection>;
  peek(source: string, name: string): Promise<Entry | undefined>;
  summary(source: string): Promise<{ state: SourceState; objects: number }>;
  failing(functionName: string, limit: number): Promise<{ count: number; keys: (Failure & { key: string })[] }>;

  /** The sources and functions that something is kept for. */
  holdings(): Promise<{ sources: string[]; functions: string[] }>;
  /** This and the next free all that is kept, unless the registry has moved on from `version`. */
  dropSource(version: string, source: string): Promise<boolean>;
  dropFunction(version: string, functionName: string): Promise<boolean>;
}

export interface Scanned {
  name: string;
  digest: Digest;
  /** Only when asked for. */
  object?: KubeObject;
}

export { reached } from './resource-version.ts';

export function nameOf(metadata: { name: string; namespace?: string }): string {
  return metadata.namespace ? `${metadata.namespace}/${metadata.name}` : metadata.name;
}

export function splitName(name: string): { name: string; namespace?: string } {
  const slash = name.indexOf('/');
  return slash < 0 ? { name } : { namespace: name.slice(0, slash), name: name.slice(slash + 1) };
}
