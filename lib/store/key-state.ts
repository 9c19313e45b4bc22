/** How many of a key's runs are remembered. */
export const HISTORY_LIMIT = 5;

/** Why a key was woken. */
export interface Cause {
  reason:
    | 'created'
    | 'changed'
    | 'deleted'
    | 'terminating'
    | 'entered-scope'
    | 'left-scope'
    | 'crd-changed'
    | 'synced'
    | 'revision'
    | 'resync'
    | 'triggered'
    | 'retry'
    | 'timer';
  /** Epoch milliseconds, as are all times here. */
  at: number;
  kind?: string;
  name?: string;
  /** The event's resourceVersion, or `-` and the UID for a deletion. It tells a key's own writes from others'. */
  version?: string;
  trace?: string;
  /** A sync found it, so it belongs to no change's trace. */
  listed?: true;
}

/** By `Kind.group`: the resourceVersion that a cache must reach before this key may read it, or `UNSURE`. */
export type WriteMarks = Record<string, string>;

/** The mark of a write whose resourceVersion is not known. */
export const UNSURE = '?';

export interface RunRecord {
  at: number;
  durationMs: number;
  handler: 'reconcile' | 'finalize';
  outcome: 'success' | 'requeue' | 'error' | 'terminal' | 'timeout' | 'crashed' | 'aborted';
  error?: string;
  /** Of the primary that it was given. */
  resourceVersion: string;
  causes: Cause[];
  /** The first few writes sent, such as `apply ConfigMap prod/web`. */
  writes: string[];
  traceId?: string;
}

/** What the runner carries from one run of a key to the next. */
export interface KeyState {
  /** Failures in a row. */
  failures: number;
  marks: WriteMarks;
  /** For writes that the server normalizes: a digest of the write, and of the object that it is known not to change. */
  settled?: Record<string, string>;
  /** The versions that its latest writes made. */
  echoes?: string[];
  /** The events of its last run's applies that are no reason to run, each as `VERSION NAME`. */
  spared?: string[];
  /** Runs in a row that wrote something and were woken only by the key's own writes. */
  streak?: number;
  /** Its last run was in a process that crashed. */
  suspect?: true;
  /** A run that was put off, by `debounce`, the hot-loop guard, a dead runner or an unsynced source. */
  putOff?: { why: 'debounce' | 'hot-loop' | 'interrupted' | 'unsynced'; since: number; causes: Cause[] };
  /** When its timer fires. */
  nextAt?: number;
  /** Newest first. */
  history: RunRecord[];
}
