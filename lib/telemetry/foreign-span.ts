type Scalar = string | number | boolean;

export type ForeignAttributes = Record<string, Scalar | Scalar[]>;

/** A finished span that a function made in its own process, as plain JSON for the platform's exporter. */
export interface ForeignSpan {
  name: string;
  /** The name that the function gave to `getTracer`. */
  scope: string;
  traceId: string;
  spanId: string;
  parentSpanId?: string;
  /** `SpanKind` of @opentelemetry/api: 0 internal, 1 server, 2 client, 3 producer, 4 consumer. */
  kind: number;
  /** Epoch milliseconds, with a fraction. */
  startedAt: number;
  endedAt: number;
  attributes: ForeignAttributes;
  /** `code` is `SpanStatusCode` of @opentelemetry/api: 0 unset, 1 ok, 2 error. */
  status: { code: number; message?: string };
  events: { name: string; at: number; attributes: ForeignAttributes }[];
}
