import { systemClock } from '../../lib/base/clock.ts';
import type { KubeClient } from '../../lib/kube/types.ts';
import { needs } from '../../lib/replicas/hand-over.ts';
import { Membership } from '../../lib/replicas/membership.ts';
import { checkApiServer, Reach } from '../../lib/replicas/reach.ts';
import type { Role } from '../../lib/store/report.ts';
import type { Logger } from '../../lib/base/log.ts';
import { startTelemetry } from '../../lib/telemetry/start.ts';
import { FailingKeys } from '../console/failing.ts';
import { Gauges } from '../console/gauges.ts';
import { VerdictReader } from '../console/read-verdict.ts';
import { listen } from '../console/server.ts';
import type { Inspected } from '../console/status.ts';
import { startDispatch } from '../dispatch/service.ts';
import { startIngest } from '../ingest/service.ts';
import { Runner } from '../runner/service.ts';
import { openBackend, type Backend } from './backend.ts';
import { openCluster } from './cluster.ts';
import type { BackendFlags, ClusterFlags, ProcessFlags } from './flags.ts';
import type { Teardown } from './teardown.ts';

export type PlatformFlags = ClusterFlags & ProcessFlags & Partial<BackendFlags>;

export interface Platform extends Backend {
  client: KubeClient;
  membership: Membership;
  reach: Reach;
  /** Present with the runner role. It has no functions until it is given some. */
  runner?: Runner;
  /** Says that start-up is over: from here `/readyz` follows the store and the event log. */
  ready(): void;
}

/** Wires the stages that these roles name to one cluster and one backend, and starts them. */
export async function startPlatform(
  flags: PlatformFlags,
  roles: Role[],
  log: Logger,
  teardown: Teardown,
): Promise<Platform> {
  let unready = (): string | undefined => 'starting';
  let inspected: Inspected | undefined = undefined;
  // Started first, so that it is closed last and exports the spans of the drain.
  const { telemetry, metrics, onSpans, useGauges } = teardown.closing(await startTelemetry({ env: process.env, log }));
  const console = roles.includes('console') ? { token: flags.consoleToken, inspected: () => inspected } : undefined;
  const http = teardown.closing(await listen({ address: flags.listen, unready: () => unready(), metrics, console }));
  const client = teardown.closing(await openCluster(flags, { log, telemetry }));
  const backend = await openBackend(flags, client, log, teardown);
  const reach = teardown.closing(new Reach(log));
  const embedded = backend.mode === 'embedded';
  const membership = new Membership({ store: backend.store, roles, log, leaseMs: backend.leaseMs, reach, embedded });
  const parts = { ...backend, client, log, telemetry, onSpans, clock: systemClock, idleTimeoutMs: flags.idleTimeout };

  const runner = roles.includes('runner') ? new Runner(parts, membership) : undefined;
  const { onApiServerBack } = reach;
  const stopIngest = roles.includes('ingest') ? startIngest({ ...parts, onApiServerBack }, membership) : undefined;
  const stopDispatch = roles.includes('dispatch') ? startDispatch(parts, membership) : undefined;
  teardown.add(async () => {
    unready = () => 'shutting down';
    // Peers take the sources over at once, while the runs in hand finish here.
    const drained = runner?.stop(flags.drainTimeout);
    await Promise.all([stopIngest?.(), stopDispatch?.(), membership.resign(), drained]);
    await membership.stop();
  });
  const { store, queue } = backend;
  const shared = { store, queue, membership, verdict: new VerdictReader({ store, queue, membership }, systemClock) };
  useGauges(new Gauges(shared, systemClock));
  await membership.start();
  inspected = { ...shared, failing: new FailingKeys(backend.store) };
  for (const [server, check] of [
    ['api-server', checkApiServer(client)],
    ['nats', backend.eventLog.check?.bind(backend.eventLog)],
  ] as const) {
    if (check && roles.some((role) => needs(role, server)))
      void reach.follow(server, check, () => void membership.beat());
  }
  const { server, context } = client.cluster;
  log.info({ server, context, mode: backend.mode, roles, replica: membership.id }, 'connected to the cluster');

  const ready = (): void => {
    const needsLog = roles.includes('ingest') || roles.includes('dispatch');
    unready = () =>
      membership.problem?.message ??
      (needsLog && !backend.eventLog.healthy() ? 'the event log is not reachable' : undefined);
    log.info({ url: http.url }, 'ready');
  };
  return { ...backend, client, membership, reach, runner, ready };
}
