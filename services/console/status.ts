import { own } from '../../lib/base/json.ts';
import { describeSource, type Source } from '../../lib/manifest/manifest.ts';
import { bindingsOf } from '../../lib/manifest/bindings.ts';
import type { WorkQueue } from '../../lib/queue/queue.ts';
import type { Membership } from '../../lib/replicas/membership.ts';
import { chunks } from '../../lib/store/pages.ts';
import type { FunctionReport, Role } from '../../lib/store/report.ts';
import type { ActiveFunction } from '../../lib/store/registry.ts';
import type { StateStore } from '../../lib/store/store.ts';
import type { FunctionStatus, ReplicaStatus, SourceStatus, Status } from './answers.ts';
import { shortened, type FailingKeys, type FailingList } from './failing.ts';
import { readLoops } from './loops.ts';

/** What the answers are read from. All but this replica's own report is shared, so every replica answers alike. */
export interface Inspected {
  store: StateStore;
  queue: Pick<WorkQueue, 'depth' | 'add'>;
  membership: Pick<Membership, 'id' | 'sources' | 'functions'>;
  failing: FailingKeys;
}

type Reports = Awaited<ReturnType<StateStore['reports']>>;

/** The most failing keys listed for a function. */
const FAILING_LIMIT = 20;
/** The most groups listed for a function, and the most keys listed for each. */
const GROUPS_LIMIT = 3;

const byText = (a: string, b: string): number => Number(a > b) - Number(a < b);

/**
 * It reads in the order in which work flows: caches, then queues, then counters. So work that moves on meanwhile is
 * seen at a later stage, and is not missed.
 */
export async function readStatus(inspected: Inspected, options: { putOff?: boolean } = {}): Promise<Status> {
  const { store, queue } = inspected;
  const active = (await store.registry()).functions.toSorted((a, b) => byText(a.manifest.name, b.manifest.name));
  const caches = await Promise.all(sourcesOf(active).map((source) => readCache(store, source, active)));
  const work = await Promise.all(
    active.map(async ({ manifest: { name } }) => {
      const depth = await queue.depth(name);
      const putOff = options.putOff ? await countPutOff(store, name) : undefined;
      return { queue: depth, putOff, failing: newest(await inspected.failing.of(name)) };
    }),
  );
  const reports = await readReports(inspected);
  const sources = caches.map((cache) => ({ ...cache, ...watchOf(cache.id, reports) }));
  const loops = await Promise.all(active.map(({ manifest }) => readLoops(store, manifest.name, reports)));
  const functions = active.map((each, at) => ({ ...runnersOf(each, reports), ...work[at]!, looping: loops[at]! }));
  const replicas = reports.map(replicaOf);
  return { at: Date.now(), problems: problemsOf(sources, functions, replicas), sources, functions, replicas };
}

/** This replica's own report is taken now. The others' are a heartbeat old. */
export async function readReports({ store, membership }: Inspected): Promise<Reports> {
  const reports = (await store.reports()).toSorted((a, b) => byText(a.id, b.id));
  return reports.map((replica) => {
    if (replica.id !== membership.id) return replica;
    const functions = Object.fromEntries([...membership.functions].map(([name, report]) => [name, report()]));
    return { ...replica, report: { ...replica.report, sources: Object.fromEntries(membership.sources), functions } };
  });
}

/** In a handover two replicas may report a source. The later report is the new leader's. */
export function watchOf(source: string, reports: Reports): Pick<SourceStatus, 'state' | 'lastError' | 'replica'> {
  const watches = reports.flatMap(({ id, report }) => {
    const watch = own(report.sources, source);
    return watch ? [{ ...watch, replica: id }] : [];
  });
  return watches.sort((a, b) => b.since - a.since)[0] ?? { state: 'unassigned' };
}

export function runnersOf(
  { manifest: { name, for: primary }, revision }: ActiveFunction,
  reports: Reports,
): Omit<FunctionStatus, 'queue' | 'failing' | 'looping'> {
  const all = reports.flatMap(({ report }) => own(report.functions, name) ?? []);
  const sum = (count: (report: FunctionReport) => number): number => all.reduce((n, each) => n + count(each), 0);
  return {
    name,
    revision,
    kind: primary.kind,
    runners: sum((each) => Number(each.serving && each.revision === revision)),
    processes: sum((each) => each.processes),
    runs: sum((each) => each.runs),
    errors: sum((each) => each.errors),
    runMs: sum((each) => each.runMs),
  };
}

function newest({ count, keys, groups }: FailingList): FunctionStatus['failing'] {
  const listed = groups.slice(0, GROUPS_LIMIT).map((group) => shortened(group, GROUPS_LIMIT));
  return { count, keys: keys.slice(0, FAILING_LIMIT), groups: listed, moreGroups: groups.length - listed.length };
}

function sourcesOf(active: ActiveFunction[]): Source[] {
  const all = active.flatMap(({ manifest }) => bindingsOf(manifest)).flatMap(({ sources }) => sources);
  return [...new Map(all.map((source) => [source.id, source])).values()].sort((a, b) => byText(a.id, b.id));
}

async function readCache(
  store: StateStore,
  source: Source,
  active: ActiveFunction[],
): Promise<Omit<SourceStatus, 'state'>> {
  const { state, objects } = await store.summary(source.id);
  const adopted = active.every(({ manifest, activation }) =>
    bindingsOf(manifest)
      .filter(({ sources }) => sources.some(({ id }) => id === source.id))
      .every(({ role, view }) => state.views.includes(view.id) && (role !== 'for' || activation in state.passes)),
  );
  const { checkpoint } = state;
  return { ...source, description: describeSource(source), synced: checkpoint !== '' && adopted, checkpoint, objects };
}

async function countPutOff(store: StateStore, functionName: string): Promise<number> {
  const found = new Set<string>();
  for await (const keys of chunks((cursor) => store.keys(functionName, cursor))) {
    const inspections = await Promise.all(keys.map((key) => store.inspect(functionName, key)));
    for (const [index, { state }] of inspections.entries()) {
      const cutShort = state?.failures === 0 && /^(aborted|crashed)$/.test(state.history[0]?.outcome ?? '');
      if (state?.putOff || cutShort) found.add(keys[index]!);
    }
  }
  return found.size;
}

function replicaOf({ id, roles, report: { host, pid, startedAt, functions } }: Reports[number]): ReplicaStatus {
  const counters = Object.entries(functions).map(([name, { revision, runs, errors, runMs }]) => {
    return [name, { revision, runs, errors, runMs }] as const;
  });
  return { id, roles, host, pid, startedAt, functions: Object.fromEntries(counters) };
}

function problemsOf(sources: SourceStatus[], functions: FunctionStatus[], replicas: ReplicaStatus[]): string[] {
  const lacks = (role: Role): boolean => functions.length > 0 && !replicas.some(({ roles }) => roles.includes(role));
  return [
    ...(lacks('ingest') ? ['No replica has the ingest role, so nothing is watched.'] : []),
    ...(lacks('dispatch') ? ['No replica has the dispatch role, so changes wake nothing.'] : []),
    ...sources.flatMap(({ description, state, lastError }) =>
      lastError && state !== 'live' && state !== 'syncing' ? `${description}: ${lastError.message}` : [],
    ),
    ...functions.flatMap(({ name, runners, queue }) =>
      runners === 0 && queue.waiting > 0 ? `No replica runs ${name}, and it has keys waiting.` : [],
    ),
  ];
}
