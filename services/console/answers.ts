import type { Source } from '../../lib/manifest/manifest.ts';
import type { QueueDepth } from '../../lib/queue/queue.ts';
import type { Cause, RunRecord } from '../../lib/store/key-state.ts';
import type { Role, SourceReport } from '../../lib/store/report.ts';
import type { Failure } from '../../lib/store/key-runs.ts';

// What the API answers, and so what `-o json` prints. Times are epoch milliseconds.

export interface Status {
  at: number;
  /** What keeps work from being done, each in a sentence. Failing keys are not among them. */
  problems: string[];
  sources: SourceStatus[];
  functions: FunctionStatus[];
  replicas: ReplicaStatus[];
}

export interface SourceStatus extends Source, Partial<Omit<SourceReport, 'state'>> {
  description: string;
  /** `unassigned` while no replica watches it. */
  state: SourceReport['state'] | 'unassigned';
  /** The cache can be read, and every key of the current revisions has been queued. */
  synced: boolean;
  checkpoint: string;
  objects: number;
  /** The replica that watches it. */
  replica?: string;
}

/** Counted since a replica loaded the revision. */
export interface Counters {
  runs: number;
  errors: number;
  runMs: number;
}

/** Its counters are the sums over the live replicas. */
export interface FunctionStatus extends Counters {
  name: string;
  revision: string;
  /** The kind of its keys. */
  kind: string;
  /** The replicas that take its keys. */
  runners: number;
  processes: number;
  queue: QueueDepth;
  /** Of the delayed keys, those with a run to come that was put off. Only when asked for: it reads every key. */
  putOff?: number;
  /** The keys and the groups that began to fail last. `moreGroups` counts the groups that are left out. */
  failing: { count: number; keys: FailingKey[]; groups: ErrorGroup[]; moreGroups: number };
  /** Keys that are being slowed. */
  looping: { key: string; loop: Loop }[];
}

/** In a hot loop a key's own writes wake it. In a fight, somebody else changes back what it writes. */
export type Loop = 'hot-loop' | 'fight';

export interface FailingKey extends Failure {
  key: string;
}

/** The keys that fail with one error, or with errors that differ only in names and numbers. */
export interface ErrorGroup {
  id: string;
  count: number;
  /** Some of them, newest first. */
  keys: FailingKey[];
}

/** One page of a function's groups, or of one group's keys. */
export interface Failing {
  at: number;
  count: number;
  groups: ErrorGroup[];
  /** The offsets of the pages beside this one. */
  previous?: number;
  next?: number;
}

export interface ReplicaStatus {
  id: string;
  roles: Role[];
  host: string;
  pid: number;
  startedAt: number;
  functions: Record<string, Counters & { revision: string }>;
}

export interface Why {
  at: number;
  function: string;
  key: string;
  state:
    'running' | 'queued' | 'put-off' | 'failing' | 'scheduled' | 'idle' | 'unsynced' | 'out-of-scope' | 'not-found';
  /** The state, and the reason for it, in words. */
  summary: string;
  loop?: Loop;
  /** Present when `changed` kept the object's latest change from waking the key. */
  filtered?: string;
  /** Of the cached object. */
  resourceVersion?: string;
  /** Failures in a row. */
  failures: number;
  /** When its timer fires. */
  nextAt?: number;
  /** What has woken it since its last run began. */
  pending: Waking[];
  /** In words, what would wake it. */
  dependencies: string[];
  /** Newest first. */
  runs: (Omit<RunRecord, 'causes'> & { causes: Waking[] })[];
}

export interface Waking extends Pick<Cause, 'reason' | 'at' | 'kind' | 'name'> {
  description: string;
}

export interface Triggered {
  function: string;
  /** How many keys. */
  queued: number;
}

export interface Keys {
  keys: string[];
  /** There may be others that match. */
  more: boolean;
}
