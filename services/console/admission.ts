import { own } from '../../lib/base/json.ts';
import type { ActiveFunction } from '../../lib/store/registry.ts';
import type { AdmissionStatus } from './answers.ts';
import type { Reports } from './reports.ts';

const DENIALS_LIMIT = 10;

export function admissionOf({ manifest }: ActiveFunction, reports: Reports): AdmissionStatus | undefined {
  if (!manifest.admission) return undefined;
  const parts = reports.flatMap(({ report }) => own(report.webhooks, manifest.name) ?? []);
  const sum = (field: 'requests' | 'denied' | 'failed'): number => parts.reduce((all, part) => all + part[field], 0);
  const denials = parts.flatMap((part) => part.denials).sort((a, b) => b.at - a.at);
  return {
    reconciles: manifest.reconciles ?? true,
    ...{ requests: sum('requests'), denied: sum('denied'), failed: sum('failed') },
    denials: denials.slice(0, DENIALS_LIMIT),
  };
}
