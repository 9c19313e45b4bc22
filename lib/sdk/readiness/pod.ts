import {
  conditionOf,
  count,
  failed,
  isStale,
  NO_STATUS,
  NOT_OBSERVED,
  progressing,
  ready,
  record,
  records,
  trueCondition,
  unknown,
  type Fields,
  type Finding,
  type Parts,
} from './rule.ts';

/** Waiting does not mend these. A pull that fails, or a Secret that is missing, often passes by itself. */
const CANNOT_START = new Set<unknown>(['InvalidImageName', 'ErrImageNeverPull']);

const waitingReason = (container: Fields): unknown => record(record(container.state).waiting).reason;
const nameOf = ({ name }: Fields): string => (typeof name === 'string' ? `container ${name}` : 'a container');

/** Between two tries, a container is reported as terminated for a while, and then as waiting. */
function keepsCrashing(container: Fields): boolean {
  const { exitCode } = record(record(container.state).terminated);
  return waitingReason(container) === 'CrashLoopBackOff' || (Boolean(exitCode) && count(container.restartCount) > 0);
}

export function pod({ metadata, status }: Parts): Finding {
  // A Pod that has ended stays so, whatever is edited afterwards.
  if (status.phase === 'Succeeded') return ready('has succeeded');
  if (status.phase === 'Failed') return failed('has failed', status.reason);
  if (!status.phase) return NO_STATUS;
  if (status.phase !== 'Pending' && status.phase !== 'Running') return unknown('is in an unknown phase');

  // Older kubelets do not set `observedGeneration`, so it cannot be demanded.
  const condition = conditionOf(status, 'Ready');
  if (isStale(metadata, status) || isStale(metadata, condition)) return NOT_OBSERVED;

  const containers = [...records(status.initContainerStatuses), ...records(status.containerStatuses)];
  const crashing = containers.find(keepsCrashing);
  if (crashing) return failed(`has ${nameOf(crashing)} in a crash loop`);
  const broken = containers.find((container) => CANNOT_START.has(waitingReason(container)));
  if (broken) return failed(`cannot start ${nameOf(broken)}`, waitingReason(broken));

  const scheduled = conditionOf(status, 'PodScheduled');
  if (scheduled?.status === 'False') return progressing('is not scheduled', scheduled.reason);
  const waiting = containers.find(waitingReason);
  if (waiting) return progressing(`waits for ${nameOf(waiting)}`, waitingReason(waiting));
  if (status.phase === 'Pending') return progressing('is pending');
  if (condition?.status !== 'True') return progressing('is not ready', condition?.reason);

  const resize = trueCondition(status, 'PodResizePending') ?? trueCondition(status, 'PodResizeInProgress');
  if (!resize) return ready('is ready');
  return resize.reason === 'Infeasible'
    ? failed('cannot be resized on its node')
    : progressing('is being resized', resize.reason);
}
