import { own } from '../base/json.ts';
import type { Manifest } from '../manifest/manifest.ts';
import type { Replica } from '../store/registry.ts';
import type { ReplicaReport, TriggerReport } from '../store/report.ts';

export const NO_TRIGGER_PORT =
  "No replica listens for triggers. Give --trigger-listen HOST:PORT to `evenkeel run` or `evenkeel serve webhooks`, or set the chart's triggers.enabled=true.";

/** One of a function's triggers, over all the live replicas. */
export interface TriggerState extends TriggerReport {
  name: string;
  path: string;
}

export function triggerStates(manifest: Manifest, replicas: (Replica & { report: ReplicaReport })[]): TriggerState[] {
  const listening = replicas.filter(({ roles, report }) => report.triggers && roles.length > 0);
  return Object.keys(manifest.triggers ?? {}).map((name) => {
    const id = `${manifest.name}/${name}`;
    const reports = listening.flatMap(({ report }) => own(report.triggers, id) ?? []);
    const sum = (field: 'accepted' | 'refused'): number => reports.reduce((all, report) => all + report[field], 0);
    const [lastRefusal] = reports.flatMap((report) => report.lastRefusal ?? []).sort((a, b) => b.at - a.at);
    const problem = listening.length === 0 ? NO_TRIGGER_PORT : reports.find((report) => report.problem)?.problem;
    return { name, path: `/triggers/${id}`, problem, accepted: sum('accepted'), refused: sum('refused'), lastRefusal };
  });
}
