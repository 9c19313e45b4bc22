import { setImmediate } from 'node:timers/promises';
import { systemClock } from '../../lib/base/clock.ts';
import type { RunnableFunction } from '../../lib/function-host/runnable.ts';
import { Calls } from '../../lib/event-log/calls.ts';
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
import { CallRecord } from '../webhooks/call-record.ts';
import type { WebhookOptions, Webhooks } from '../webhooks/service.ts';
import type { Triggers } from '../webhooks/triggers/service.ts';
import { openBackend, type Backend } from './backend.ts';
import { openCluster } from './cluster.ts';
import type { BackendFlags, ClusterFlags, ProcessFlags } from './flags.ts';
import type { Teardown } from './teardown.ts';
import { checkWebhookFlags, type WebhookFlags } from './webhook-flags.ts';
import { startTriggers, startWebhooks } from './webhooks.ts';

export type PlatformFlags = ClusterFlags &
  ProcessFlags &
  Partial<BackendFlags> &
  WebhookFlags & { faultInjector?: boolean };

export interface Platform extends Backend {
  client: KubeClient;
  membership: Membership;
  reach: Reach;
  /** Present with the runner role. It has no functions until it is given some. */
  runner?: Runner;
  /** Present with `--webhook-listen`, and likewise. */
  webhooks?: Webhooks;
  /** Present with `--trigger-listen`, and likewise. */
  triggers?: Triggers;
  /** Keeps these functions' own metrics, and no others'. It must come before a function's process starts. */
  keepMetricsOf(functions: RunnableFunction[]): void;
  /** Does that, and gives each stage its whole set of functions. */
  setFunctions(functions: RunnableFunction[]): Promise<void>;
  /** Says why a function with webhooks is not among those, or with no `problem` that this is over. */
  setUnloaded(name: string, problem?: string): void;
  /** Says that start-up is over: from here `/readyz` follows the store and the event log, or else the webhooks. */
  ready(): void;
}

/** Wires the stages that these roles name to one cluster and one backend, and starts them. `own` is for `run`. */
export async function startPlatform(
  flags: PlatformFlags,
  roles: Role[],
  log: Logger,
  teardown: Teardown,
  own?: WebhookOptions['own'],
): Promise<Platform> {
  checkWebhookFlags(flags);
  let unready = (): string | undefined => 'starting';
  let inspected: Inspected | undefined = undefined;
  // Started first, so that it is closed last and exports the spans of the drain.
  const started = teardown.closing(await startTelemetry({ env: process.env, log }));
  const { telemetry, metrics, onSpans, openMetrics, useGauges } = started;
  const console = roles.includes('console') ? { token: flags.consoleToken, inspected: () => inspected } : undefined;
  const http = teardown.closing(await listen({ address: flags.listen, unready: () => unready(), metrics, console }));
  const client = teardown.closing(await openCluster(flags, { log, telemetry }));
  const onlyWebhooks = flags.webhookListen !== undefined && roles.every((role) => role === 'webhooks');
  const backend = await openBackend(flags, client, log, teardown, onlyWebhooks);
  const reach = teardown.closing(new Reach(log));
  const embedded = backend.mode === 'embedded';
  const membership = new Membership({ store: backend.store, roles, log, leaseMs: backend.leaseMs, reach, embedded });
  if (embedded && flags.leaderElection) {
    const { startElection } = await import('./election.ts');
    const parts = { client, log, reach, id: membership.id, leaseMs: backend.leaseMs, platform: !own };
    membership.election = teardown.closing(await startElection(flags, parts));
  }
  const clock = systemClock;
  const openRecord = (name: string, revision: string): CallRecord =>
    new CallRecord({ store: backend.store, clock, membership }, name, revision);
  const reports = { telemetry, onSpans, openMetrics, openRecord };
  const parts = { ...backend, ...reports, client, log, clock, idleTimeoutMs: flags.idleTimeout };

  const webhooks = own || roles.includes('webhooks') ? await startWebhooks(flags, parts, membership, own) : undefined;
  const triggers = own || roles.includes('webhooks') ? await startTriggers(flags, parts, membership) : undefined;
  const faults = flags.faultInjector
    ? new (await import('../runner/faults/injector.ts')).FaultInjector(membership)
    : undefined;
  const runner = roles.includes('runner') ? new Runner({ ...parts, ...faults?.runnerParts }, membership) : undefined;
  const { onApiServerBack } = reach;
  // With NATS every event crosses it. Without, a replica that has both roles dispatches what it watches.
  const calls = backend.mode === 'nats' ? undefined : new Calls();
  const carrier = (roles.includes('dispatch') && calls) || backend.eventLog;
  const stopIngest =
    roles.includes('ingest') && carrier
      ? startIngest(
          { ...parts, carrier: faults?.holding(carrier) ?? carrier, afterReading: setImmediate, onApiServerBack },
          membership,
        )
      : undefined;
  const stopDispatch = roles.includes('dispatch')
    ? startDispatch({ ...parts, calls, inRedis: !embedded }, membership)
    : undefined;
  teardown.add(async () => {
    unready = () => 'shutting down';
    // Peers take the sources over at once, while the runs in hand finish here.
    const drained = runner?.stop(flags.drainTimeout);
    // The last runs' writes may need this replica's own webhooks.
    const closed = webhooks?.stop(flags.drainTimeout, drained);
    await Promise.all([
      stopIngest?.(),
      stopDispatch?.(),
      membership.resign(),
      // A standby gets the work as soon as the runs have ended, while calls are still answered here.
      drained?.then(() => membership.election?.close()),
      closed,
      triggers?.stop(flags.drainTimeout),
    ]);
    await membership.stop();
  });
  const { store, signals } = backend;
  // Ingest neither sends signals nor gets any, so alone it need not load BullMQ.
  if (roles.some((role) => role !== 'ingest'))
    membership.subscribe(({ replicas }) =>
      signals.follow(
        membership.id,
        replicas.map(({ id }) => id),
      ),
    );
  const shared = { store, membership, verdict: new VerdictReader({ store, membership }, systemClock) };
  useGauges(new Gauges(shared, systemClock));
  membership.starting = true;
  await membership.start();
  inspected = { ...shared, failing: new FailingKeys(backend.store) };
  for (const [server, check] of [
    ['api-server', checkApiServer(client)],
    ['nats', backend.eventLog?.check?.bind(backend.eventLog)],
  ] as const) {
    if (check && roles.some((role) => needs(role, server)))
      void reach.follow(server, check, () => void membership.beat());
  }
  const { server, context } = client.cluster;
  log.info({ server, context, mode: backend.mode, roles, replica: membership.id }, 'connected to the cluster');

  const ready = (): void => {
    const needsLog = roles.includes('ingest') || roles.includes('dispatch');
    const backendProblem = (): string | undefined =>
      // A rolling update must go on, since it brings the replicas that this one is waiting for.
      (membership.standingBy ? undefined : membership.problem?.message) ??
      (needsLog && backend.eventLog?.healthy() === false ? 'the event log is not reachable' : undefined);
    // A Service sends nothing to an unready Pod, and webhooks must outlast an outage of Redis.
    unready = () => webhooks?.unready ?? (webhooks?.serving ? undefined : backendProblem());
    membership.starting = false;
    webhooks?.ready();
    triggers?.ready();
    log.info({ url: http.url }, 'ready');
  };
  const keepMetricsOf = (functions: RunnableFunction[]): void =>
    started.keepMetricsOf(functions.map(({ manifest }) => manifest.name));
  const setFunctions = async (functions: RunnableFunction[]): Promise<void> => {
    keepMetricsOf(functions);
    await Promise.all([webhooks, triggers, runner].map(async (each) => each?.setFunctions(functions)));
  };
  const setUnloaded = (name: string, problem?: string): void => webhooks?.setUnloaded(name, problem);
  return {
    ...backend,
    client,
    membership,
    reach,
    runner,
    webhooks,
    triggers,
    keepMetricsOf,
    setFunctions,
    setUnloaded,
    ready,
  };
}
