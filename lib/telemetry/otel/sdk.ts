import { diag, DiagLogLevel } from '@opentelemetry/api';
import { setGlobalErrorHandler } from '@opentelemetry/core';
import {
  defaultResource,
  envDetector,
  hostDetector,
  osDetector,
  resourceFromAttributes,
  serviceInstanceIdDetector,
} from '@opentelemetry/resources';
import { NodeSDK } from '@opentelemetry/sdk-node';
import type { Clock } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import type { Snapshot } from '../families.ts';
import type { Logger } from '../../base/log.ts';
import type { OtelSettings } from '../settings.ts';
import { throttle } from '../../base/throttle.ts';
import { within } from '../../base/within.ts';
import { metricReaders } from './metrics.ts';
import { SpanIds, Spans } from './spans.ts';

const WARN_EVERY_MS = 5 * 60_000;
const FLUSH_MS = 3000;

export interface SdkOptions {
  settings: OtelSettings;
  log: Logger;
  clock: Clock;
  collect(): Promise<Snapshot>;
  exportFailed(): void;
}

export interface Sdk {
  /** Absent when only metrics are exported. */
  spans?: Spans;
  close(): Promise<void>;
}

/** Starts the OpenTelemetry SDK, which is one to a process and reads `process.env` for its settings. */
export function startSdk({ settings, log, clock, collect, exportFailed }: SdkOptions): Sdk {
  const mayWarn = throttle(WARN_EVERY_MS);
  const warn = (error: string): void => {
    if (!mayWarn(clock.now())) return;
    log.warn({ error }, 'telemetry is being dropped: check the collector and OTEL_EXPORTER_OTLP_*. Functions carry on');
  };
  const failed = (error: unknown): void => {
    exportFailed();
    // A refused connection to a name with several addresses has a code and no message.
    warn(messageOf(error) || String(isRecord(error) && error.code));
  };
  setGlobalErrorHandler(failed);

  let started = false;
  if (!settings.diagnostics) {
    const complain = (level: (problem: string) => void) => (problem: string) =>
      started ? level(problem) : log.warn({ problem }, 'an OTEL_* variable is ignored');
    const ignore = (): void => {};
    const logger = { error: complain(failed), warn: complain(warn), info: ignore, debug: ignore, verbose: ignore };
    diag.setLogger(logger, DiagLogLevel.WARN);
  }

  const ids = new SpanIds();
  const sdk = new NodeSDK({
    resource: defaultResource().merge(
      resourceFromAttributes({ 'service.name': 'evenkeel', 'process.pid': process.pid }),
    ),
    // Not the process detector: it exports the command line, where a Redis or NATS URL may hold a password.
    resourceDetectors: [serviceInstanceIdDetector, hostDetector, osDetector, envDetector],
    // None: a span's parent is passed as a `traceparent`, and tracking context through promises costs CPU.
    // The SDK takes null though its type does not, so package.json pins it.
    contextManager: null as never,
    textMapPropagator: null,
    idGenerator: ids,
    // For a signal that is left undefined, the SDK makes an exporter from the environment, or one for localhost.
    spanProcessors: settings.traces ? undefined : [],
    metricReaders: metricReaders(settings.metrics, collect),
    logRecordProcessors: [],
  });
  sdk.start();
  started = true;

  return {
    spans: settings.traces ? new Spans(ids) : undefined,
    async close() {
      const ended = await within(
        FLUSH_MS,
        sdk
          .shutdown()
          .catch(failed)
          .then(() => true),
        clock,
      );
      if (!ended) warn('the collector did not take the last export in time');
    },
  };
}
