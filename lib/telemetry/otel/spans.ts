import {
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  TraceFlags,
  type Context,
  type SpanContext,
  type Tracer,
} from '@opentelemetry/api';
import { RandomIdGenerator } from '@opentelemetry/sdk-trace';
import type { ForeignSpan } from '../foreign-span.ts';
import { noSpan, type Span, type SpanOptions } from '../telemetry.ts';

const TRACEPARENT = /^00-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})$/;

/** Functions choose their tracers' names, and the SDK keeps every tracer for ever. */
const MAX_SCOPES = 256;

/** Random ids, except for a span that is being copied from a function process: other spans already refer to its id. */
export class SpanIds {
  readonly #random = new RandomIdGenerator();
  next: string | undefined;

  generateTraceId(): string {
    return this.#random.generateTraceId();
  }

  generateSpanId(): string {
    const id = this.next ?? this.#random.generateSpanId();
    this.next = undefined;
    return id;
  }
}

/** Makes spans with the SDK's tracer. The caller names each span's parent by its `traceparent`. */
export class Spans {
  readonly #ids: SpanIds;
  readonly #tracer = trace.getTracer('evenkeel');
  readonly #scopes = new Map<string, Tracer>();

  constructor(ids: SpanIds) {
    this.#ids = ids;
  }

  start(name: string, { parent, root, links, startedAt, attributes }: SpanOptions = {}): Span {
    const parentContext = parent === undefined ? undefined : parse(parent);
    if (parentContext ? !(parentContext.traceFlags & TraceFlags.SAMPLED) : root === false) return noSpan;
    const kind = attributes?.['http.request.method'] ? SpanKind.CLIENT : SpanKind.INTERNAL;
    const span = this.#tracer.startSpan(name, { kind, startTime: startedAt }, under(parentContext));
    // The standard samplers look at neither attributes nor links, so only a sampled span pays for those.
    if (!span.isRecording()) return noSpan;
    if (attributes) span.setAttributes(attributes);
    for (const link of links ?? []) {
      const context = parse(link);
      if (context) span.addLink({ context });
    }
    const { traceId, spanId } = span.spanContext();
    return {
      sampled: true,
      traceId,
      traceparent: `00-${traceId}-${spanId}-01`,
      end(result) {
        if (result?.attributes) span.setAttributes(result.attributes);
        if (result?.error !== undefined) span.setStatus({ code: SpanStatusCode.ERROR, message: result.error });
        span.end();
      },
    };
  }

  /** Exports a function's span as it was. One that is no part of a run's trace is dropped. */
  copy(foreign: ForeignSpan): void {
    const parent = parse(`00-${foreign.traceId}-${foreign.parentSpanId}-01`);
    if (!parent || !/^[\da-f]{16}$/.test(foreign.spanId)) return;
    const { name, kind, attributes, startedAt } = foreign;
    const tracer = this.#tracerFor(foreign.scope);
    try {
      this.#ids.next = foreign.spanId;
      const span = tracer.startSpan(name, { kind, attributes, startTime: startedAt }, under(parent));
      for (const event of foreign.events) span.addEvent(event.name, event.attributes, event.at);
      span.setStatus(foreign.status).end(foreign.endedAt);
    } finally {
      this.#ids.next = undefined;
    }
  }

  #tracerFor(scope: string): Tracer {
    if (!this.#scopes.has(scope) && this.#scopes.size < MAX_SCOPES) this.#scopes.set(scope, trace.getTracer(scope));
    return this.#scopes.get(scope) ?? this.#tracer;
  }
}

function parse(traceparent: string): SpanContext | undefined {
  const [, traceId, spanId, flags] = TRACEPARENT.exec(traceparent) ?? [];
  return traceId && spanId && flags ? { traceId, spanId, traceFlags: parseInt(flags, 16), isRemote: true } : undefined;
}

function under(parent: SpanContext | undefined): Context {
  return parent ? trace.setSpanContext(ROOT_CONTEXT, parent) : ROOT_CONTEXT;
}
