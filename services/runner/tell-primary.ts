import { BLOCKED } from '../../lib/function-host/dry-run.ts';
import { UNSENT } from '../../lib/kube/requests.ts';
import { takesEvents } from './ctx/events.ts';
import { dueEvent, warnOfFailure } from './failure-events.ts';
import { failed, type Ending } from './outcome.ts';
import { hasLastWrite, writeLastStatus, type Lead } from './ready.ts';
import { PATIENCE_MS, Requests } from './requests.ts';
import { RunLock } from './run-lock.ts';
import { callOf, type Run } from './run.ts';

const TOO_SLOW = 'the API server has not answered in time';

/**
 * Tells the primary how its run has ended, by its status and by an Event. The runner does this, so that it happens after
 * a timeout or a crash too. It never rejects, and gives the ending as it then is.
 */
export async function tellPrimary(
  run: Run,
  held: () => boolean,
  ending: Ending,
  lead: Lead & { began: number },
): Promise<Ending> {
  const { scope, primary, redactor, limitWaits } = run;
  const { manifest, clock } = scope;
  const eventFor = (how: Ending): string | undefined =>
    primary.gone || !takesEvents(manifest)
      ? undefined
      : dueEvent(primary.uid, how, lead.before, lead.began, clock.now());
  if (manifest.standalone) return ending;
  // The function may be done, but its status or its Event is still owed. So the run counts as cut short, and comes again.
  const { ended } = run.lock;
  if (ended !== undefined) return ending.outcome === 'aborted' ? ending : { outcome: 'aborted', error: ended };
  // What a plan holds back would not have failed in earnest.
  if (scope.dryRun && [BLOCKED, UNSENT].some((text) => ending.error?.includes(text))) return ending;
  const writes = hasLastWrite(run, ending);
  if (!writes && !eventFor(ending)) return ending;

  // The function's calls that are still under way must stop now, so the runner's last writes use a second `RunLock`.
  const letDown = failed(ending) && run.requests.metTrouble;
  run.lock.end('it has ended');
  const lock = new RunLock(run.lock.id, held);
  const requests = new Requests({ scope, lock, redactor });
  const call = callOf({ ...run, lock, requests });
  scope.active.set(lock, scope.active.get(run.lock) ?? { since: lead.began, limitWaits });
  scope.active.delete(run.lock);
  const patience = failed(ending) ? PATIENCE_MS : Math.max(PATIENCE_MS, manifest.timeoutMs);
  const cancel = clock.after(patience, () => lock.end(TOO_SLOW));
  try {
    const final = writes ? await writeLastStatus(call, ending, lead) : ending;
    if (lock.ended !== undefined && lock.ended !== TOO_SLOW) return { outcome: 'aborted', error: lock.ended };
    const unwritten = !failed(ending) && (requests.metTrouble || lock.ended === TOO_SLOW);
    const about = eventFor(final);
    const warned = about === undefined ? undefined : await warnOfFailure(call, final, lead.before, about);
    return { ...final, letDown: letDown || unwritten, warned };
  } finally {
    cancel();
    lock.end('it has ended');
    scope.active.delete(lock);
  }
}
