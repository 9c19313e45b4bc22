import type { CtxMethod } from './types.ts';

/** The options that each `ctx` verb takes. Any other is refused: a `dryRun` that was ignored would let the write land. */
export const CTX_OPTIONS = {
  get: ['namespace', 'live'],
  list: ['namespace', 'labelSelector', 'index', 'owned'],
  apply: ['owner', 'fieldManager'],
  create: ['owner'],
  patch: ['type', 'subresource'],
  delete: [],
  prune: [],
  podLogs: ['container', 'tailLines', 'previous'],
  podExec: ['container', 'stdin'],
} satisfies Partial<Record<CtxMethod, string[]>>;
