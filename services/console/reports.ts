import { own } from '../../lib/base/json.ts';
import { bindingsOf } from '../../lib/manifest/bindings.ts';
import type { Source } from '../../lib/manifest/manifest.ts';
import type { Membership } from '../../lib/replicas/membership.ts';
import type { ActiveFunction, Registry } from '../../lib/store/registry.ts';
import type { FunctionReport } from '../../lib/store/report.ts';
import type { FunctionStatus, SourceStatus } from './answers.ts';

// What the replicas say of themselves in their heartbeats, put together by source and by function.

export type Reports = Awaited<ReturnType<Registry['reports']>>;

interface Reporting {
  store: Pick<Registry, 'reports'>;
  membership: Pick<Membership, 'id' | 'sources' | 'functions'>;
}

export const byText = (a: string, b: string): number => Number(a > b) - Number(a < b);

/** This replica's own report is taken now. The others' are a heartbeat old. */
export async function readReports({ store, membership }: Reporting): Promise<Reports> {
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
): Omit<FunctionStatus, 'queue' | 'failing' | 'looping' | 'degraded'> {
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
    paused: all.some((each) => each.pause !== undefined),
    rollout: all.find((each) => each.revision === revision && each.rollout)?.rollout,
  };
}

export function sourcesOf(active: ActiveFunction[]): Source[] {
  const all = active.flatMap(({ manifest }) => bindingsOf(manifest)).flatMap(({ sources }) => sources);
  return [...new Map(all.map((source) => [source.id, source])).values()].sort((a, b) => byText(a.id, b.id));
}
