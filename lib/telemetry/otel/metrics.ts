import { ValueType } from '@opentelemetry/api';
import { millisToHrTime } from '@opentelemetry/core';
import { OTLPMetricExporter as GrpcExporter } from '@opentelemetry/exporter-metrics-otlp-grpc';
import { OTLPMetricExporter as JsonExporter } from '@opentelemetry/exporter-metrics-otlp-http';
import { OTLPMetricExporter as ProtobufExporter } from '@opentelemetry/exporter-metrics-otlp-proto';
import { emptyResource } from '@opentelemetry/resources';
import {
  AggregationTemporality,
  ConsoleMetricExporter,
  DataPointType,
  PeriodicExportingMetricReader,
  type DataPoint,
  type MetricData,
  type MetricProducer,
  type MetricReader,
} from '@opentelemetry/sdk-metrics';
import { FAMILIES, type MetricName, type Point, type Snapshot } from '../families.ts';
import type { OtelSettings } from '../settings.ts';

const EXPORTERS = {
  'http/protobuf': ProtobufExporter,
  'http/json': JsonExporter,
  grpc: GrpcExporter,
  console: ConsoleMetricExporter,
};

/** Readers that export what `/metrics` shows, under the same names. */
export function metricReaders(settings: OtelSettings['metrics'], collect: () => Promise<Snapshot>): MetricReader[] {
  const producer: MetricProducer = {
    async collect() {
      const { families } = await collect();
      const metrics = [...families].map(([name, points]) => toMetricData(name, points, Date.now()));
      // The reader puts the SDK's resource in the place of this one.
      const resourceMetrics = { resource: emptyResource(), scopeMetrics: [{ scope: { name: 'evenkeel' }, metrics }] };
      return { resourceMetrics, errors: [] };
    },
  };
  if (!settings) return [];
  return settings.exporters.map(
    (name) =>
      new PeriodicExportingMetricReader({
        exporter: new EXPORTERS[name](),
        exportIntervalMillis: settings.intervalMs,
        exportTimeoutMillis: settings.timeoutMs,
        metricProducers: [producer],
      }),
  );
}

function toMetricData(name: MetricName, points: Point[], now: number): MetricData {
  const [type, description] = FAMILIES[name];
  // The names end in their units already, and some backends would add a declared unit once more.
  const common = {
    descriptor: { name, description, unit: '', valueType: ValueType.DOUBLE },
    aggregationTemporality: AggregationTemporality.CUMULATIVE,
  };
  const at = <T>({ labels, since = performance.timeOrigin }: Point, value: T): DataPoint<T> => ({
    attributes: labels,
    startTime: millisToHrTime(since),
    endTime: millisToHrTime(now),
    value,
  });
  if (type === 'histogram') {
    const dataPoints = points.flatMap((point) => {
      if (typeof point.value === 'number') return [];
      const { bounds, counts, sum, count } = point.value;
      return at(point, { buckets: { boundaries: [...bounds], counts: [...counts] }, sum, count });
    });
    return { ...common, dataPointType: DataPointType.HISTOGRAM, dataPoints };
  }
  const dataPoints = points.flatMap((point) => (typeof point.value === 'number' ? at(point, point.value) : []));
  return type === 'counter'
    ? { ...common, dataPointType: DataPointType.SUM, isMonotonic: true, dataPoints }
    : { ...common, dataPointType: DataPointType.GAUGE, dataPoints };
}
