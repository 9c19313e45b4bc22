import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer, type ServerHttp2Stream } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { borrowCluster } from '../support/borrowed-cluster.ts';
import type { Cluster } from '../support/cluster.ts';
import { cli, ROOT, startEvenkeel, type Instance } from '../support/evenkeel.ts';
import { attributesOf, startOtlpReceiver, type OtlpReceiver, type ReceivedSpan } from '../support/otlp-receiver.ts';
import { scrape, total } from '../support/prometheus.ts';
import { startRedis, type TestServer } from '../support/servers.ts';
import { startTcpProxy } from '../support/tcp-proxy.ts';
import { waitFor } from '../support/wait.ts';

const OBSERVED = join(ROOT, 'test/e2e/fixtures/observed.ts');
const REDIS_PASSWORD = 'redis-password-7f3a';
const RUNS = 'controller_runtime_reconcile_total';

let cluster: Cluster;
beforeAll(async () => void (cluster = await borrowCluster()));
afterAll(() => cluster?.stop());

const exportTo = (url: string) => ({
  OTEL_EXPORTER_OTLP_ENDPOINT: url,
  OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
  OTEL_BSP_SCHEDULE_DELAY: '50',
});
const maps = (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps`;
const create = (namespace: string, name: string, data = {}) =>
  cluster.api('POST', maps(namespace), { metadata: { name, labels: { observed: '' } }, data });
const runsOf = ({ spans }: OtlpReceiver, key: string) =>
  spans.filter(({ name, attributes }) => name === 'reconcile observed' && attributes['evenkeel.key'] === key);

describe('with ingest, dispatch and runner as separate processes', () => {
  let redis: TestServer;
  let receiver: OtlpReceiver;
  let stages: Instance[] = [];
  let namespace: string;
  const named = (name: string) => receiver.spans.filter((span) => span.name === name);

  beforeAll(async () => {
    [redis, receiver, namespace] = await Promise.all([
      startRedis({ args: ['--requirepass', REDIS_PASSWORD] }),
      startOtlpReceiver(),
      cluster.namespace(),
    ]);
    const access = ['--kubeconfig', cluster.kubeconfig];
    expect(await cli(['install', ...access])).toMatchObject({ code: 0 });
    const backend = ['--redis', redis.url.replace('//', `//:${REDIS_PASSWORD}@`), '--lease', '30s'];
    stages = await Promise.all(
      ['ingest', 'dispatch', 'runner'].map((role) =>
        startEvenkeel(['serve', role, ...access, ...backend], {
          env: { ...exportTo(receiver.url), OTEL_SERVICE_NAME: role, OTEL_METRIC_EXPORT_INTERVAL: '1000' },
        }),
      ),
    );
    expect(await cli(['deploy', OBSERVED, '-n', namespace, ...access])).toMatchObject({ code: 0 });
    await waitFor(async () => (await total(stages[0]!.url, 'evenkeel_source_state', { state: 'live' })) >= 2);
    // Once a key has run, the first sync is over and later changes come as events of their own.
    await create(namespace, 'first');
    await waitFor(() => runsOf(receiver, `${namespace}/first`)[0]);
  });
  afterAll(async () => {
    await Promise.all(stages.map((stage) => stage.stop('SIGKILL')));
    await Promise.all([redis?.stop(), receiver?.stop()]);
  });

  test("one trace leads from the watch event to each API call, through the function's own span", async () => {
    await create(namespace, 'traced', { child: 'made' });
    const run = await waitFor(() => runsOf(receiver, `${namespace}/traced`)[0]);
    const inTrace = () => receiver.spans.filter(({ traceId }) => traceId === run.traceId);
    const pathTo = (span?: ReceivedSpan): string[] =>
      span
        ? [
            ...pathTo(inTrace().find(({ spanId }) => spanId === span.parentSpanId)),
            `${span.resource['service.name']}: ${span.name}`,
          ]
        : [];
    await waitFor(() => ['watch event', 'dispatch'].every((name) => inTrace().some((span) => span.name === name)));

    const dispatched = 'ingest: watch event > dispatch: dispatch';
    const ran = `${dispatched} > runner: reconcile observed`;
    expect(
      inTrace()
        .map((span) => pathTo(span).join(' > '))
        .sort(),
    ).toEqual([
      'ingest: watch event',
      dispatched,
      `${dispatched} > runner: queue wait`,
      ran,
      `${ran} > runner: api GET`,
      `${ran} > runner: make child`,
      `${ran} > runner: make child > runner: api PATCH`,
    ]);
    expect(new Set(inTrace().map(({ resource }) => resource['process.pid']))).toEqual(
      new Set(stages.map(({ pid }) => pid)),
    );
    expect(run.attributes).toMatchObject({ 'evenkeel.function': 'observed', 'evenkeel.outcome': 'success' });
    expect(named('make child')[0]).toMatchObject({ scope: 'observed-scope', attributes: { child: 'made' } });
    expect(inTrace().find(({ name }) => name === 'api PATCH')).toMatchObject({
      kind: 3,
      attributes: { 'url.path': `/api/v1/namespaces/${namespace}/secrets/made` },
    });

    const lines = () => stages[2]!.logs.filter(({ trace_id }) => trace_id === run.traceId);
    await waitFor(() => lines().length >= 2);
    const about = { function: 'observed', key: `${namespace}/traced` };
    expect(lines()).toMatchObject([
      { msg: 'began', ...about },
      { msg: 'reconciled', ...about },
    ]);
  });

  test('events that coalesce into one run are its parent and its links', async () => {
    const [gate, key] = [join(cluster.dir, 'gate'), `${namespace}/busy`];
    const events = () => named('watch event').filter(({ attributes }) => attributes['evenkeel.kind'] === 'ConfigMap');
    const dispatches = () =>
      named('dispatch').filter((span) => events().some(({ traceId }) => traceId === span.traceId));
    const before = dispatches().length;
    await create(namespace, 'busy', { gate });
    await waitFor(() => stages[2]!.logs.some((line) => line.key === key));
    for (const edit of [1, 2, 3]) {
      await cluster.api('PATCH', `${maps(namespace)}/busy`, { data: { edit: String(edit) } });
      await waitFor(() => dispatches().length === before + 1 + edit);
    }
    await writeFile(gate, '');

    const run = await waitFor(() => runsOf(receiver, key)[1]);
    expect([run.parentSpanId, ...run.links.map(({ spanId }) => spanId)]).toEqual(
      dispatches()
        .slice(-3)
        .map(({ spanId }) => spanId),
    );
  });

  test("no Secret's data and no Redis password is exported or logged", async () => {
    const password = 'hunter2-c81d4e';
    const secret = { metadata: { name: 'login' }, stringData: { password } };
    await cluster.api('POST', `/api/v1/namespaces/${namespace}/secrets`, secret);
    await create(namespace, 'leaky', { leak: 'login' });
    await waitFor(() =>
      runsOf(receiver, `${namespace}/leaky`).some(({ status }) => status.message === 'the database refused [redacted]'),
    );

    expect(named('log in')[0]!.attributes.dsn).toBe('db://admin:[redacted]@db');
    const said = [...receiver.requests.map(({ body }) => body), ...stages.map((stage) => stage.stdout())].join('\n');
    for (const value of [password, btoa(password), REDIS_PASSWORD]) expect(said.includes(value), value).toBe(false);
  });

  test("a deployed function's own metrics are on its runner, and in OTLP", async () => {
    await create(namespace, 'ordering', { order: 'tea' });
    const labels = { controller: 'observed', item: 'tea' };
    await waitFor(async () => (await total(stages[2]!.url, 'shop_orders_total', labels)) === 1);
    const [orders] = await waitFor(() => receiver.metrics.get('shop_orders_total')?.sum.dataPoints);
    expect([orders.asDouble, attributesOf(orders)]).toEqual([1, labels]);
  });

  test('dispatch reports the backlog when no runner is left', async () => {
    await stages[2]!.stop();
    await create(namespace, 'unserved');
    await waitFor(async () => (await total(stages[1]!.url, 'workqueue_depth', { controller: 'observed' })) === 1);
  });
});

describe('in one process', () => {
  async function start(env: Record<string, string>): Promise<Instance & { namespace: string }> {
    const namespace = await cluster.namespace();
    const instance = await startEvenkeel(['run', OBSERVED, '-n', namespace, '--kubeconfig', cluster.kubeconfig], {
      env,
    });
    onTestFinished(async () => void (await instance.stop('SIGKILL')));
    await waitFor(async () => (await total(instance.url, 'evenkeel_source_synced')) === 2);
    return { ...instance, namespace };
  }
  async function receive(): Promise<OtlpReceiver> {
    const receiver = await startOtlpReceiver();
    onTestFinished(() => receiver.stop());
    return receiver;
  }

  test('OTLP carries the same metrics as /metrics', async () => {
    const receiver = await receive();
    const { url, namespace } = await start({ ...exportTo(receiver.url), OTEL_METRIC_EXPORT_INTERVAL: '500' });
    await create(namespace, 'one', { order: 'tea' });
    const points = (name: string, type: string) => receiver.metrics.get(name)[type].dataPoints;
    const counted = await waitFor(() => points(RUNS, 'sum').find(({ asDouble }: any) => asDouble === 1));

    expect(attributesOf(counted)).toEqual({ controller: 'observed', result: 'success' });
    expect(receiver.metrics.get(RUNS).sum).toMatchObject({ isMonotonic: true, aggregationTemporality: 2 });
    const [times] = points('controller_runtime_reconcile_time_seconds', 'histogram');
    expect(times.count).toBe(1);
    expect(times.bucketCounts).toHaveLength(times.explicitBounds.length + 1);
    const [orders] = points('shop_orders_total', 'sum');
    expect([orders.asDouble, attributesOf(orders)]).toEqual([1, { controller: 'observed', item: 'tea' }]);
    const scraped = (await scrape(url)).map(({ name }) => name.replace(/_(bucket|sum|count)$/, ''));
    expect(new Set(receiver.metrics.keys())).toEqual(new Set(scraped));
  });

  test('values in upper case and timeouts of 0 work, and an unknown one is only a warning', async () => {
    const receiver = await receive();
    const instance = await start({
      ...exportTo(receiver.url),
      OTEL_EXPORTER_OTLP_PROTOCOL: 'HTTP/JSON',
      OTEL_TRACES_EXPORTER: 'logging,OTLP',
      OTEL_METRIC_EXPORT_INTERVAL: '500',
      OTEL_METRIC_EXPORT_TIMEOUT: '0',
      OTEL_EXPORTER_OTLP_TIMEOUT: '0',
      OTEL_BSP_EXPORT_TIMEOUT: '0',
    });
    await create(instance.namespace, 'one');
    await waitFor(() => runsOf(receiver, `${instance.namespace}/one`).length > 0);
    await waitFor(() => receiver.requests.some(({ path }) => path === '/v1/metrics'));
    expect(instance.logs.filter(({ msg }) => msg.includes('OTEL_'))).toMatchObject([
      { problem: expect.stringContaining('OTEL_TRACES_EXPORTER has "logging"') },
    ]);
  });

  test('an endpoint alone exports protobuf, and SIGTERM sends what is left', async () => {
    const receiver = await receive();
    const instance = await start({ OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url, OTEL_BSP_SCHEDULE_DELAY: '600000' });
    await create(instance.namespace, 'one');
    await waitFor(() => total(instance.url, RUNS));
    expect(await instance.stop()).toBe(0);

    const sent = (path: string) => receiver.requests.findLast((request) => request.path === path)!;
    expect(sent('/v1/traces').contentType).toBe('application/x-protobuf');
    expect(sent('/v1/traces').body.includes('reconcile observed')).toBe(true);
    expect(sent('/v1/metrics').body.includes(RUNS)).toBe(true);
  });

  test('spans and metrics can go by gRPC', async () => {
    const sent = new Map<string, Buffer>();
    const server = createServer().on('stream', async (stream: ServerHttp2Stream, headers) => {
      stream.on('error', () => {});
      const chunks: Buffer[] = [];
      await once(
        stream.on('data', (chunk: Buffer) => chunks.push(chunk)),
        'end',
      );
      sent.set(headers[':path']!.split('.').at(-1)!, Buffer.concat(chunks));
      stream.respond({ 'content-type': 'application/grpc' }, { waitForTrailers: true });
      // An empty message: its flag of compression, and its length.
      stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' })).end(Buffer.alloc(5));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const instance = await start({
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
      OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
      OTEL_BSP_SCHEDULE_DELAY: '600000',
    });
    await create(instance.namespace, 'one');
    await waitFor(() => total(instance.url, RUNS));
    expect(await instance.stop()).toBe(0);
    expect(sent.get('TraceService/Export')?.includes('reconcile observed')).toBe(true);
    expect(sent.get('MetricsService/Export')?.includes(RUNS)).toBe(true);
    expect(instance.stdout()).not.toContain('telemetry is being dropped');
  });

  test('a sampled change is traced whole, and the others leave no span or trace id', async () => {
    const receiver = await receive();
    const sampler = { OTEL_TRACES_SAMPLER: 'parentbased_traceidratio', OTEL_TRACES_SAMPLER_ARG: '0.5' };
    const instance = await start({ ...exportTo(receiver.url), ...sampler });
    for (let made = 1; made <= 30; made++) {
      await create(instance.namespace, `map-${made}`, { spans: '1' });
      await waitFor(async () => (await total(instance.url, RUNS)) === made);
    }
    await instance.stop();

    const traces = Map.groupBy(receiver.spans, ({ traceId }) => traceId);
    // Thirty tosses of a coin: all alike once in 500 million.
    expect(traces.size).toBeGreaterThan(0);
    expect(traces.size).toBeLessThan(30);
    for (const spans of traces.values()) {
      expect(spans.map(({ name }) => name).sort()).toEqual([
        'dispatch',
        'filler',
        'queue wait',
        'reconcile observed',
        'watch event',
      ]);
    }
    expect(new Set(instance.logs.flatMap(({ trace_id }) => trace_id ?? []))).toEqual(new Set(traces.keys()));
  });

  test('behind a collector that hangs, runs carry on and at most 2,048 spans wait', async () => {
    const receiver = await receive();
    const release = receiver.hold();
    const patience = { OTEL_EXPORTER_OTLP_TIMEOUT: '600000', OTEL_BSP_EXPORT_TIMEOUT: '600000' };
    const { url, namespace } = await start({ ...exportTo(receiver.url), ...patience });
    await create(namespace, 'first');
    await waitFor(() => receiver.spans.length > 0);
    const onTheWay = receiver.spans.length;
    for (let made = 0; made < 20; made++) await create(namespace, `map-${made}`, { spans: '200' });
    await waitFor(async () => (await total(url, RUNS, { result: 'success' })) === 21);

    release();
    await waitFor(() => receiver.spans.length >= onTheWay + 2048);
    // Spans leave in order, so all that were kept come before this trace.
    await create(namespace, 'last');
    const last = await waitFor(() => runsOf(receiver, `${namespace}/last`)[0]);
    expect(receiver.spans.filter(({ traceId }) => traceId !== last.traceId)).toHaveLength(onTheWay + 2048);
  });

  test('with the collector down, runs carry on, one warning says so, and export resumes', async () => {
    const receiver = await receive();
    const proxy = await startTcpProxy(Number(new URL(receiver.url).port));
    onTestFinished(() => proxy.stop());
    proxy.refuse(true);
    const instance = await start({ ...exportTo(`http://127.0.0.1:${proxy.port}`), OTEL_EXPORTER_OTLP_TIMEOUT: '900' });
    const { url, namespace, logs } = instance;
    for (const made of [1, 2]) {
      await create(namespace, `map-${made}`);
      await waitFor(async () => (await total(url, RUNS, { result: 'success' })) === made);
      await waitFor(async () => (await total(url, 'evenkeel_telemetry_export_failures_total')) >= made);
    }
    expect(logs.filter(({ level }) => level === 'warn')).toMatchObject([
      { msg: expect.stringContaining('check the collector') },
    ]);

    proxy.refuse(false);
    await create(namespace, 'after');
    await waitFor(() => runsOf(receiver, `${namespace}/after`)[0]);
    proxy.stall(true);
    expect(await instance.stop()).toBe(0);
  });

  test('OpenTelemetry is loaded only when an export is switched on', async () => {
    const spy = join(cluster.dir, 'spy.mjs');
    await writeFile(
      spy,
      `import { registerHooks } from 'node:module';
      if (!process.send) registerHooks({ load: (url, context, next) => (console.error(url), next(url, context)) });`,
    );
    const loaded = async (env: Record<string, string>) => {
      const instance = await start({ ...env, NODE_OPTIONS: `--import=${spy}` });
      await create(instance.namespace, 'one');
      await waitFor(() => total(instance.url, RUNS));
      await instance.stop();
      return instance.stderr();
    };
    const sdk = /@opentelemetry|\/sdk-\w+\.js/;
    expect(await loaded({ OTEL_SERVICE_NAME: 'off' })).not.toMatch(sdk);
    expect(await loaded(exportTo((await receive()).url))).toMatch(sdk);
  });
});
