import type { Gap } from '../kube/conversion-gap.ts';
import type { KubeObject } from '../kube/types.ts';
import type { Manifest, Operation } from '../manifest/manifest.ts';
import type { Assets } from '../manifest/assets.ts';

/** A function file and what it imports, as one ES module with an inline source map. `evenkeel` stays an import. */
export interface Bundle {
  code: string;
  /** SHA-256 in hexadecimal. The same sources give the same digest in any folder, on any machine. */
  digest: string;
  /** The file that it was built from, beside which its npm imports resolve. Absent when it is self-contained. */
  entry?: string;
  /** With these, the code sees a copy of them in place of the files beside `entry`. */
  assets?: Assets;
}

export interface LoadedFunction {
  manifest: Manifest;
  /** For the `defineResource` results that it declares. */
  crds: object[];
  bundle: Bundle;
}

/** The `ctx` methods that the runner carries out. */
export type CtxMethod =
  | 'get'
  | 'list'
  | 'apply'
  | 'create'
  | 'patch'
  | 'delete'
  | 'patchStatus'
  | 'setStatus'
  | 'setCondition'
  | 'recordEvent'
  | 'request'
  | 'prune'
  | 'removeCondition'
  | 'podLogs'
  | 'podExec'
  | 'podAttach'
  | 'dependOn'
  | 'limit'
  | 'token'
  | 'once'
  | 'recall'
  | 'forget'
  /** No method of `ctx`: `once` and `recall` send it, even after their run has been aborted. */
  | 'endStep';

/** What `mutate` and `validate` find in `ctx` of the request that they judge. */
export interface AdmissionRequest {
  operation: Operation;
  subresource?: string;
  oldObject?: KubeObject;
  user: unknown;
  dryRun: boolean;
}

/** What they came to, unless they failed. `patch` is a JSON Patch, as text. */
export interface Verdict {
  denial?: string;
  warnings: string[];
  patch?: string;
}

/** The answer to a ConversionReview. `objects` is a JSON array, as text. `gap` is that of the first that has one. */
export type Converted = { uid: string; objects: string; gap?: Gap } | { malformed: true };

export interface Delivery {
  trigger: string;
  headers: Record<string, string>;
  /** As text. The function's process parses it. */
  body: string;
}

export interface Invocation {
  /** `none` calls nothing: it starts the process, and is done once the function has loaded. */
  handler: 'reconcile' | 'finalize' | 'mutate' | 'validate' | 'convert' | 'topics' | 'none';
  object?: KubeObject;
  admission?: AdmissionRequest;
  /** For `convert`: the CRD's name, and a ConversionReview as text. */
  conversion?: { crd: string; review: string };
  /** For `topics`: the trigger's name, and a request to it. */
  delivery?: Delivery;
  attempt: number;
  timeoutMs: number;
  /** How much of the run's time, so far and to come, does not count against its timeout. */
  excusedMs?: () => number;
  /** The key is suspected of a crash: it runs alone, in a process apart from the one that serves the other keys. */
  isolate: boolean;
  traceparent?: string;
  /** Gives the way to take out of a text the Secrets that the run's process has been given. */
  onBegin?(redact: (text: string) => string): void;
  /** Arguments are the user's own, with a resource cut down to `{ apiVersion, kind }`. A missing one may be null. */
  call(method: CtxMethod, args: unknown[], traceparent?: string): Promise<unknown>;
  log(level: 'debug' | 'info' | 'warn' | 'error', message: string, fields?: Record<string, unknown>): void;
}

export type Outcome =
  /** `requeueAfter` is as the function gave it, unchecked. `requeueAt` is in epoch milliseconds. */
  | {
      type: 'done';
      requeueAfter?: unknown;
      requeueAt?: number;
      waitingFor?: string;
      topics?: string[];
      verdict?: Verdict;
      converted?: Converted;
    }
  /** `terminal` is a `TerminalError`, or a primary that fails its schema. */
  | { type: 'failed'; message: string; stack?: string; terminal: boolean }
  /** The process lives on. A run that blocks the event loop is `crashed` instead. */
  | { type: 'timeout' }
  /** The process died or was killed. `alone`: no other run was in it, so this key is the culprit. */
  | { type: 'crashed'; message: string; alone: boolean }
  | { type: 'aborted' };

export interface RunningInvocation {
  /** Never rejects. */
  outcome: Promise<Outcome>;
  /** Aborts `ctx.signal` and settles the outcome at once. */
  abort(reason: string): void;
}

/** One function's processes on one runner. None exists before the first invocation, or after the idle timeout. */
export interface FunctionHost {
  invoke(invocation: Invocation): RunningInvocation;
  /** How many are alive, or wait for their turn to start. */
  readonly processes: number;
  /**
   * The environment variables, set or not, that the function's code has read in any of its processes. It only grows,
   * and has a run's reads before that run's outcome resolves. Listing `process.env` adds all names and `EVERY_VARIABLE`.
   */
  readonly variablesRead: ReadonlySet<string>;
  close(): Promise<void>;
}
