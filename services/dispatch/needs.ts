import type { Source } from '../../lib/manifest/manifest.ts';
import { bindingsOf, type ViewSpec } from '../../lib/manifest/bindings.ts';
import type { ActiveFunction } from '../../lib/store/store.ts';

/** A function whose primaries come from this source. */
export interface Primary {
  functionName: string;
  activation: string;
  view: string;
  /** Each has a source of its own. Empty for all namespaces. */
  namespaces: string[];
  finalizer?: string;
  resyncMs: number;
}

/** All that the current functions want of one source. */
export interface SourcePlan {
  source: Source;
  views: ViewSpec[];
  primaries: Primary[];
  /** The shortest `resync` among the functions that use it. */
  resyncMs: number;
}

export function planSources(functions: ActiveFunction[]): Map<string, SourcePlan> {
  const plans = new Map<string, SourcePlan>();
  for (const { manifest, activation } of functions.toSorted((a, b) => (a.manifest.name < b.manifest.name ? -1 : 1))) {
    const { name: functionName, finalizer, resyncMs } = manifest;
    const primary = { functionName, activation, finalizer, resyncMs, namespaces: manifest.for.namespaces ?? [] };
    for (const { role, sources, view } of bindingsOf(manifest)) {
      for (const source of sources) {
        const plan = plans.get(source.id) ?? { source, views: [], primaries: [], resyncMs };
        plans.set(source.id, plan);
        plan.resyncMs = Math.min(plan.resyncMs, resyncMs);
        if (!plan.views.some(({ id }) => id === view.id)) plan.views.push(view);
        if (role === 'for') plan.primaries.push({ ...primary, view: view.id });
      }
    }
  }
  return plans;
}
