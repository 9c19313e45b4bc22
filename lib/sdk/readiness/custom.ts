import {
  conditionOf,
  failed,
  isStale,
  NO_STATUS,
  NOT_OBSERVED,
  progressing,
  ready,
  trueCondition,
  unknown,
  type Finding,
  type Parts,
} from './rule.ts';

/** For every kind with no rule of its own. It goes by `Ready`, and by the `Stalled` and `Reconciling` of kstatus. */
export function customKind({ metadata, status }: Omit<Parts, 'spec'>): Finding {
  if (Object.keys(status).length === 0) return NO_STATUS;
  const stalled = trueCondition(status, 'Stalled');
  const reconciling = trueCondition(status, 'Reconciling');
  const condition = conditionOf(status, 'Ready');

  // The first of these that is there decides, unless it is about an earlier spec.
  if (isStale(metadata, status) || isStale(metadata, stalled ?? reconciling ?? condition)) return NOT_OBSERVED;
  if (stalled) return failed('is stalled', stalled.reason);
  if (reconciling) return progressing('is being reconciled', reconciling.reason);
  if (!condition) return unknown('has no Ready condition');
  if (condition.status === 'True') return ready('is ready');
  // Many controllers set `Unknown` while they work.
  if (condition.status === 'False' || condition.status === 'Unknown')
    return progressing('is not ready', condition.reason);
  return unknown('has a Ready condition that is not "True", "False" or "Unknown"');
}
