import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

export interface ReceivedSpan {
  name: string;
  traceId: string;
  spanId: string;
  parentSpanId?: string;
  kind: number;
  scope: string;
  attributes: Record<string, any>;
  resource: Record<string, any>;
  links: { traceId: string; spanId: string }[];
  status: { code?: number; message?: string };
}

export interface OtlpReceiver {
  url: string;
  /** Every request as it came. Only those in JSON are also read into `spans` and `metrics`. */
  requests: { path: string; contentType: string; body: Buffer }[];
  spans: ReceivedSpan[];
  /** The latest export of each metric, in OTLP's own form. */
  metrics: Map<string, any>;
  /** Takes requests and answers none, until the returned function is called. */
  hold(): () => void;
  stop(): Promise<void>;
}

export function attributesOf({
  attributes = [],
}: {
  attributes?: { key: string; value: object }[];
}): Record<string, any> {
  return Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));
}

/** A collector's OTLP/HTTP endpoint, on loopback. */
export async function startOtlpReceiver(): Promise<OtlpReceiver> {
  const requests: OtlpReceiver['requests'] = [];
  const spans: ReceivedSpan[] = [];
  const metrics = new Map<string, any>();
  let held = Promise.resolve();

  const read = ({ resourceSpans = [], resourceMetrics = [] }: any): void => {
    for (const { resource, scopeSpans } of resourceSpans) {
      for (const { scope, spans: sent } of scopeSpans) {
        const origin = { scope: scope.name, resource: attributesOf(resource) };
        for (const span of sent) spans.push({ links: [], ...span, ...origin, attributes: attributesOf(span) });
      }
    }
    for (const { scopeMetrics } of resourceMetrics) {
      for (const metric of scopeMetrics.flatMap((scope: any) => scope.metrics)) metrics.set(metric.name, metric);
    }
  };
  const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const contentType = request.headers['content-type'] ?? '';
    requests.push({ path: request.url!, contentType, body });
    if (contentType === 'application/json') read(JSON.parse(body.toString()));
    await held;
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    spans,
    metrics,
    hold() {
      const { promise, resolve } = Promise.withResolvers<void>();
      held = promise;
      return resolve;
    },
    async stop() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
