import type { Cause, KeyState, LastWrittenVersions } from './key-state.ts';
import type { Page } from './pages.ts';
import type { CachedObject } from './source-cache.ts';

/** The most causes kept for a key between two runs. */
export const CAUSE_LIMIT = 8;

/** The right to run a key. A later `begin` for that key, or a new epoch, ends it. */
export interface Lock {
  functionName: string;
  key: string;
  token: string;
}

export interface Query {
  source: string;
  view: string;
  find: { name: string } | { tag: string; orTag?: string; namespace?: string };
  /** Registered for the key in the same step, if the source is synced. */
  viewTags: string[];
  /** The run is about to write this kind: does `announceWrite` in the same step. */
  writing?: string;
}

export interface CacheRead {
  /** Empty when the source is not synced or the view is not built. There are no entries then. */
  checkpoint: string;
  stamp: string;
  /** Whether or not they are in the view. */
  entries: CachedObject[];
  /** There are no entries because they are more than a function may be given, and would have had to be copied. */
  tooLarge?: true;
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
  /** The last writes of the function's deleted keys. A key with no state waits until the cache has reached them. */
  floor: LastWrittenVersions;
  causes: Cause[];
  /** The run before this one never finished. */
  interrupted: boolean;
  /** The kinds that unfinished runs had begun to write. Nobody knows whether those writes landed. */
  unsure: string[];
  primary?: CacheRead;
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
  /** When the first of these failures began. */
  since?: number;
}

export interface Finish {
  /** Absent to drop all of the key's state. */
  state?: KeyState;
  /** With no `state`: the deleted key's last writes, which later keys get as `Begun.floor`. */
  floor?: LastWrittenVersions;
  /** The dependencies to keep. Absent to keep all. */
  keep?: Dependency[];
  ahead: Ahead[];
  failure?: Failure;
}

/** A key's lock, what its run reads, and what it carries from one run to the next. */
export interface KeyRuns {
  /** Takes the lock and the key's causes. Throws `Superseded` unless the activation is current. */
  begin(lock: Lock, begin: Begin): Promise<Begun>;
  /** This, `announceWrite` and `finish` throw `Superseded` under a lost lock. */
  read(lock: Lock, query: Query): Promise<CacheRead>;
  /** Reads the cache for no key: it needs no lock, and nothing comes to depend on the answer. */
  lookUp(query: Pick<Query, 'source' | 'view' | 'find'>): Promise<CacheRead>;
  /** Notes that a write of this kind is about to be sent. If this run never finishes, the next one learns of it. */
  announceWrite(lock: Lock, kind: string): Promise<void>;
  /** The event at this version is the key's own doing, and need not wake it as an owner. Under a lost lock, nothing. */
  spare(lock: Lock, source: string, resourceVersion: string): Promise<void>;
  /** True, with a cause added, when the key must run again: it saw a state newer than a cache, which has synced since. */
  finish(lock: Lock, finish: Finish): Promise<boolean>;

  /** Records why these keys are about to be queued. */
  addCause(functionName: string, keys: string[], cause: Cause): Promise<void>;
  /** The keys that have state. */
  keys(functionName: string, cursor: string | undefined): Promise<Page<string>>;
}
