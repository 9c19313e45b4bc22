export type Phase = 'discovery' | 'streaming-list' | 'list' | 'next-page' | 'validate' | 'watch-start' | 'stream';

export type Failure =
  /** An HTTP error, or an ERROR event inside a 200 stream. Code 0 means that no answer came, or that it broke off. */
  | { kind: 'status'; message: string; code: number; inStream?: boolean; causes?: string[]; retryAfterMs?: number }
  | { kind: Symptom; message: string };

/** What goes wrong without the server saying so. */
export type Symptom = 'silence' | 'empty-watch' | 'no-end-bookmark' | 'cut' | 'rewound' | 'malformed' | 'oversized';

export type Action =
  /** Drop the resourceVersion or page token, and sync again: at once, unless that repeats. */
  | 'relist'
  /** Keep the resourceVersion or page token, and try again after the backoff. */
  | 'back-off'
  /** Keep them, and try again at once. */
  | 'resume'
  /** Ask discovery again, at a short and steady interval. */
  | 'await-kind'
  | 'use-plain-json'
  | 'use-paged-list';

export type FailureClass =
  | Exclude<Symptom, 'cut' | 'no-end-bookmark'>
  | 'expired'
  | 'throttled'
  | 'server-error'
  | 'unreachable'
  | 'unauthorized'
  | 'forbidden'
  | 'kind-missing'
  | 'not-acceptable'
  | 'no-streaming-list'
  | 'rejected';

export interface Verdict {
  /** The name that logs, metrics and the status page use. */
  class: FailureClass;
  action: Action;
  level: 'debug' | 'info' | 'warn';
  /** The position itself may be at fault: a few strikes at one position, and the watcher gives it up and lists. */
  strike?: boolean;
}

const NO_STREAMING_LIST: Verdict = { class: 'no-streaming-list', action: 'use-paged-list', level: 'info' };
const REWOUND: Verdict = { class: 'rewound', action: 'relist', level: 'info' };

/** What to do about a failure. No verdict ends the watcher. docs/watching.md shows this table to operators. */
export function classify(phase: Phase, failure: Failure): Verdict {
  switch (failure.kind) {
    case 'status':
      return classifyStatus(phase, failure);
    case 'silence':
      return { class: 'silence', action: 'resume', level: 'info', strike: phase === 'streaming-list' };
    case 'empty-watch':
      return { class: 'empty-watch', action: 'back-off', level: 'debug', strike: true };
    case 'no-end-bookmark':
      return NO_STREAMING_LIST;
    case 'cut':
      return { class: 'unreachable', action: 'back-off', level: 'debug', strike: true };
    case 'rewound':
      return REWOUND;
    case 'malformed':
      return { class: 'malformed', action: 'back-off', level: 'debug', strike: true };
    case 'oversized':
      return { class: 'oversized', action: 'back-off', level: 'warn', strike: true };
  }
}

function classifyStatus(phase: Phase, { code, inStream, causes }: Failure & { kind: 'status' }): Verdict {
  if (code === 401) return { class: 'unauthorized', action: 'back-off', level: 'warn' };
  if (code === 403) return { class: 'forbidden', action: 'back-off', level: 'warn' };
  if (code === 404) return { class: 'kind-missing', action: 'await-kind', level: 'warn' };
  if (code === 429) return { class: 'throttled', action: 'back-off', level: 'debug' };
  if (code === 0 || code === 408) return { class: 'unreachable', action: 'back-off', level: 'debug' };

  const streaming = phase === 'streaming-list';
  // Discovery has no position to drop, and negotiates its own encoding.
  if (phase !== 'discovery') {
    if (code === 406) return { class: 'not-acceptable', action: 'use-plain-json', level: 'info' };
    if (code === 410) return { class: 'expired', action: 'relist', level: 'info', strike: streaming };
    if (code === 504 && causes?.includes('ResourceVersionTooLarge')) return { ...REWOUND, strike: streaming };
  }
  // A server without the feature finds the parameters invalid; one whose etcd is too old says so inside the stream.
  if (streaming && ([400, 405, 422, 501].includes(code) || (code === 500 && inStream))) return NO_STREAMING_LIST;
  if (code >= 500) {
    return {
      class: 'server-error',
      action: 'back-off',
      level: 'debug',
      // A gateway that buffers answers times out on every streaming list, and passes a paged one.
      strike: streaming ? code === 500 || code === 504 : code === 500 && inStream,
    };
  }
  return { class: 'rejected', action: 'back-off', level: 'warn', strike: true };
}
