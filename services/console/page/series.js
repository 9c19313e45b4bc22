const WINDOW_MS = 300_000;
/** Rates are taken over this span, since other replicas' counters arrive only with their heartbeats. */
const SMOOTHING_MS = 5000;

/** The last few minutes of each function, worked out from one status to the next. */
export class Series {
  #points = new Map();
  #before;

  of(name) {
    return this.#points.get(name) ?? [];
  }

  add(status) {
    const { at, functions } = status;
    // Behind a load balancer, the next answer may come from a replica with a slower clock.
    if (this.#before && at <= this.#before.at) return;
    const entries = functions.map(({ name, queue }) => {
      const points = this.of(name).filter((point) => point.at >= at - WINDOW_MS);
      const step = this.#before && { ms: at - this.#before.at, ...growth(name, this.#before, status) };
      const steps = [...points.filter((point) => point.at > at - SMOOTHING_MS).map((point) => point.step), step];
      const sum = (field) => steps.reduce((total, each) => total + (each?.[field] ?? 0), 0);
      const rates = step && {
        runs: (sum('runs') / sum('ms')) * 1000,
        errors: (sum('errors') / sum('ms')) * 1000,
        latency: sum('runs') > 0 ? sum('runMs') / sum('runs') : undefined,
      };
      return [name, [...points, { at, step, backlog: queue.waiting, ...rates }]];
    });
    this.#points = new Map(entries);
    this.#before = status;
  }
}

/** Replica by replica, so that one that leaves or joins shows as neither a dip nor a spike. */
function growth(name, before, after) {
  const total = { runs: 0, errors: 0, runMs: 0 };
  const countersOf = (replica) =>
    replica && Object.hasOwn(replica.functions, name) ? replica.functions[name] : undefined;
  for (const replica of after.replicas) {
    const earlier = before.replicas.find(({ id }) => id === replica.id);
    const [was, is] = [countersOf(earlier), countersOf(replica)];
    if (!earlier || !is) continue;
    const base = was?.revision === is.revision ? was : undefined;
    for (const field in total) total[field] += Math.max(0, is[field] - (base?.[field] ?? 0));
  }
  return total;
}
