import { formatDuration } from '../../lib/base/duration.ts';
import type { FunctionStatus, Reason, Revision } from '../../lib/deployment/format.ts';
import type { KubeClient } from '../../lib/kube/types.ts';
import type { Queue } from '../../lib/store/queue.ts';
import type { Membership } from '../../lib/replicas/membership.ts';
import type { Inspection } from '../../lib/store/inspection.ts';
import type { SourceCache } from '../../lib/store/source-cache.ts';
import { chooseSample, listSample, readResults, SAMPLE_SIZE, type Result } from './sample.ts';

/** How long most of the sample must keep failing. A dependency that hiccups gets this long. */
export const FAILING_MS = 5000;
/** When the verdict goes by the keys that have an outcome, once there is one. It leaves room for a run that takes the default `timeout`. */
export const DEADLINE_MS = 90_000;
/** How long to wait for keys to show that they are healthy: for a first one, and for a full sample. */
const SAMPLE_WAIT_MS = { first: 10_000, full: 1000 };
const RETRY_AFTER_OUTAGE_MS = 2000;
/** No two looks are further apart than this unless something was down, and that time does not count. */
const LONGEST_STEP_MS = 6000;
/** In these states the platform keeps the revision from showing what it can do. */
const NOT_ITS_FAULT: Reason[] = ['Starting', 'RoleMissing', 'Unavailable'];

/** `outage` is an error of the API server's that keeps the deadline from coming nearer. `sample` replaces a spent one. */
export type Verdict =
  | { is: 'passed' }
  | { is: 'pending'; outage?: string; sample?: string[] }
  | { is: 'failed'; message: string };

export interface CarefulStartParts {
  client: KubeClient;
  store: SourceCache & Pick<Inspection, 'inspect'> & Pick<Queue, 'wake'>;
  membership: Pick<Membership, 'installation'>;
}

/** Whether more than half of the keys that count are of this sort. */
function most(results: Result[], test: (result: Result) => boolean): boolean {
  return results.filter(test).length * 2 > results.filter(({ is }) => is !== 'excused').length;
}

const isFailing = ({ is }: Result): boolean => is === 'failing';

/** One of the API server's errors, if the deadline would pass the revision only because such runs do not count. */
function decisiveOutage(results: Result[]): string | undefined {
  const errors = results.flatMap((result) => (result.is === 'undecided' ? (result.error ?? []) : []));
  const lead = results.filter(({ is }) => is === 'passed').length - results.filter(isFailing).length;
  return lead >= 0 && errors.length > lead ? errors[0] : undefined;
}

/** `elapsedMs` is how long the sample has been able to run, and `failingMs` how long most of it has been failing. */
export function verdictOf(results: Result[], elapsedMs: number, failingMs: number): Verdict {
  if (!most(results, ({ is }) => is === 'failing' || is === 'undecided')) return { is: 'passed' };
  const failing = results.filter((result) => result.is === 'failing');
  const passed = results.filter(({ is }) => is === 'passed');
  const hopeless = most(results, (result) => result.is === 'failing' && result.terminal) || failingMs >= FAILING_MS;
  if (!hopeless && elapsedMs < DEADLINE_MS) return { is: 'pending' };
  if (failing.length <= passed.length) return { is: passed.length > 0 ? 'passed' : 'pending' };
  const [{ key, error }] = failing as [(typeof failing)[number]];
  const of = results.filter(({ is }) => is !== 'excused').length;
  return {
    is: 'failed',
    message: `failed on ${failing.length} of ${of} keys that were healthy, such as ${key}: ${error}`,
  };
}

export function describeCarefulStart(revision: string, keys: number, outage?: string): string {
  const start = `Revision ${revision} runs a sample of ${keys === 1 ? '1 key' : `${keys} keys`}. The others wait until its careful start ends`;
  return outage === undefined
    ? `${start}. That takes at most ${formatDuration(DEADLINE_MS)}, or until the first of those runs has ended.`
    : `${start}, and that waits for the API server to stop failing the sample's requests. One error: ${outage}`;
}

/**
 * Chooses and judges the samples of one function. The sample is in the status, and its results are in the store. Only
 * the stopwatches are here, so a new deployer starts them again.
 */
export class CarefulStart {
  readonly #parts: CarefulStartParts;
  readonly #now: () => number;
  #choosing: { revision: string; since: number } | undefined;
  #judging:
    | { revision: string; lookedAt: number; elapsedMs: number; failingMs?: number; retriedAt: number; outage?: string }
    | undefined;

  constructor(parts: CarefulStartParts, now: () => number = () => performance.now()) {
    this.#parts = parts;
    this.#now = now;
  }

  /**
   * The keys that `next` is to start with, or nothing while it is too early to tell which are healthy. If the function
   * has been Ready and no key is known to be healthy, as after a wipe, keys that are not known to fail stand in.
   */
  async sampleFor(
    next: string,
    { revision, spec }: Revision,
    paused: boolean,
    wasReady: boolean,
  ): Promise<string[] | undefined> {
    const { store, client } = this.#parts;
    const { keys, untried, incomplete, unsynced } = await chooseSample(store, spec.manifest, revision);
    if (this.#choosing?.revision !== next) this.#choosing = { revision: next, since: this.#now() };
    const patience = keys.length === 0 ? SAMPLE_WAIT_MS.first : SAMPLE_WAIT_MS.full;
    if (incomplete && !paused && this.#now() - this.#choosing.since < patience) return undefined;
    let sample = keys.length > 0 || !wasReady ? keys : untried;
    if (sample.length === 0 && wasReady && unsynced) sample = await listSample(client, spec.manifest);
    this.#choosing = this.#judging = undefined;
    return sample;
  }

  /** `state` is what the function's Ready condition would say if this were no careful start. */
  async judge(
    { revision, spec: { manifest } }: Revision,
    { sample, earlier }: NonNullable<FunctionStatus['carefulStart']>,
    state: Reason,
  ): Promise<Verdict> {
    const { store, membership } = this.#parts;
    const results = await readResults(store, manifest, revision, sample);
    if (results.every(({ is }) => is === 'excused')) {
      // The revision has shown nothing yet, so keys of its own scope take the sample's place.
      const { keys, untried, unsynced } = await chooseSample(store, manifest, earlier.revision);
      const next = [...keys, ...untried].slice(0, SAMPLE_SIZE);
      if (next.length > 0) return { is: 'pending', sample: next };
      if (unsynced) return { is: 'pending' };
    }
    const now = this.#now();
    if (this.#judging?.revision !== revision) this.#judging = { revision, lookedAt: now, elapsedMs: 0, retriedAt: now };
    const watch = this.#judging;
    const cutOff = membership.installation.replicas.some(
      ({ roles, cutOff }) => roles.includes('runner') && cutOff?.['api-server'],
    );
    const fair = !cutOff && state !== 'Paused' && !NOT_ITS_FAULT.includes(state);
    const step = fair && now - watch.lookedAt <= LONGEST_STEP_MS ? now - watch.lookedAt : 0;
    watch.lookedAt = now;
    // The first error is kept, since each new message is a write of the status.
    const outage = decisiveOutage(results);
    watch.outage = outage && (watch.outage ?? outage);
    if (!outage) watch.elapsedMs += step;
    // A missing kind or right may be on its way from the tool that applied the revision, and has until the deadline.
    const failing = fair && state === 'Serving' && most(results, isFailing);
    watch.failingMs = failing ? (watch.failingMs === undefined ? 0 : watch.failingMs + step) : undefined;

    const verdict = verdictOf(results, watch.elapsedMs, watch.failingMs ?? 0);
    const retry = now - watch.retriedAt >= RETRY_AFTER_OUTAGE_MS;
    if (retry) watch.retriedAt = now;
    const due = results.filter((each) => {
      if (each.is !== 'undecided') return false;
      // Each retry from here has doubled the key's backoff, so one that the verdict did not wait for gets a last one.
      if (verdict.is === 'passed' && each.error !== undefined) return true;
      return each.why === 'outage' && retry;
    });
    if (due.length > 0 && (state !== 'Paused' || verdict.is === 'passed')) {
      const cause = { reason: 'retry', at: Date.now() } as const;
      await store.wake(manifest.name, [{ cause, lane: 'fresh', keys: due.map(({ key }) => key) }]);
    }
    const pending = verdict.is === 'pending' || (verdict.is === 'failed' && !fair);
    return pending ? { is: 'pending', outage: watch.outage } : verdict;
  }
}
