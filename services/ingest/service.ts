import { pause } from '../../lib/base/clock.ts';
import type { EventLog } from '../../lib/event-log/event-log.ts';
import { dependsOnCrd } from '../../lib/kube/crd.ts';
import type { KubeClient } from '../../lib/kube/types.ts';
import type { Source } from '../../lib/manifest/manifest.ts';
import { bindingsOf } from '../../lib/manifest/bindings.ts';
import { leadSources, type Duty } from '../../lib/replicas/leadership.ts';
import type { Membership } from '../../lib/replicas/membership.ts';
import { KIND_GONE, type SourceCache } from '../../lib/store/source-cache.ts';
import type { Logger } from '../../lib/base/log.ts';
import type { Telemetry } from '../../lib/telemetry/telemetry.ts';
import { createKnownKinds, ingestTerm } from './term.ts';

export interface IngestParts {
  client: KubeClient;
  store: SourceCache;
  eventLog: EventLog;
  log: Logger;
  telemetry: Telemetry;
}

const LOG_POLL_MS = 100;

/** Watches this replica's share of the sources. Returns the way to stop. */
export function startIngest({ store, ...parts }: IngestParts, membership: Membership): () => Promise<void> {
  const knownKinds = createKnownKinds();
  const duty = (source: Source, activations: string[]): Duty => ({
    // A new revision starts a new term, which reads the CRD afresh.
    signature: dependsOnCrd(source) ? activations.join() : '',
    async run({ token: term }, { checkpoint, relist, sync, crd: recorded }, signal) {
      const nothingToRead = checkpoint === '' || checkpoint === KIND_GONE;
      // While the event log is down, each term would fail at its first batch, after a wasted list or watch.
      while (!parts.eventLog.healthy() && !signal.aborted) await pause(LOG_POLL_MS, signal);
      try {
        await ingestTerm({
          ...{ ...parts, source, term, knownKinds, signal },
          checkpoint: relist || checkpoint === '' ? undefined : checkpoint,
          cached: sync !== '',
          crd: dependsOnCrd(source) ? { recorded, activations, nothingToRead } : undefined,
          report: (report) => void membership.sources.set(source.id, report),
          async progress() {
            const { state } = await store.load(source.id, []);
            return state.term === term ? state.sequence : undefined;
          },
        });
      } finally {
        membership.sources.delete(source.id);
      }
    },
  });
  /** By source: the activations that its latest term was started for. */
  let startedFor = new Map<string, string[]>();
  return leadSources({
    role: 'ingest',
    store,
    membership,
    log: parts.log,
    duties(functions) {
      const uses = functions.flatMap(({ manifest, activation }) =>
        bindingsOf(manifest).flatMap(({ sources }) => sources.map((source) => ({ source, activation }))),
      );
      const duties = new Map<string, Duty>();
      const before = startedFor;
      startedFor = new Map();
      for (const [id, users] of Map.groupBy(uses, ({ source }) => source.id)) {
        const current = [...new Set(users.map(({ activation }) => activation))].sort();
        const earlier = before.get(id) ?? [];
        // A function that leaves is no reason to interrupt the watch.
        const activations = current.every((each) => earlier.includes(each)) ? earlier : current;
        startedFor.set(id, activations);
        duties.set(id, duty(users[0]!.source, activations));
      }
      return duties;
    },
  });
}
