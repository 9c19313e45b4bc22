import { UserError } from '../base/errors.ts';
import type { Env, PROTOCOLS } from './variables.ts';

export type Protocol = (typeof PROTOCOLS)[number];

/** What the `OTEL_*` variables switch on. The SDK reads the rest of them itself. */
export interface OtelSettings {
  traces: boolean;
  metrics?: { exporters: ('console' | Protocol)[]; intervalMs: number; timeoutMs: number };
  /** The user asked for the SDK's own diagnostics. */
  diagnostics: boolean;
}

type OtelSignal = 'TRACES' | 'METRICS';

/**
 * Reads variables that have been through `tidyVariables`. Nothing when no signal is exported. A signal is exported only
 * if it has an endpoint or names an exporter.
 */
export function readSettings(env: Env): OtelSettings | undefined {
  if (env.OTEL_SDK_DISABLED === 'true') return undefined;
  const traces = exportersOf(env, 'TRACES').length > 0;
  const exporters = exportersOf(env, 'METRICS').filter((name) => name !== 'zipkin');
  const diagnostics = text(env, 'OTEL_LOG_LEVEL') !== undefined;
  if (exporters.length === 0) return traces ? { traces, diagnostics } : undefined;
  const intervalMs = Number(env.OTEL_METRIC_EXPORT_INTERVAL ?? 60_000);
  const timeoutMs = Math.min(intervalMs, Number(env.OTEL_METRIC_EXPORT_TIMEOUT ?? 30_000));
  return { traces, metrics: { exporters, intervalMs, timeoutMs }, diagnostics };
}

/** The exporters that the environment names for traces or metrics, with `otlp` replaced by its protocol. */
function exportersOf(env: Env, signal: OtelSignal): ('console' | 'zipkin' | Protocol)[] {
  const names = new Set(env[`OTEL_${signal}_EXPORTER`]?.split(','));
  if (names.has('none')) return [];
  if (names.size === 0 && otlpVariable(env, signal, 'ENDPOINT')) names.add('otlp');
  return [...names].flatMap((name) => {
    if (name === 'otlp') return otlpProtocol(env, signal);
    // `prometheus` starts nothing, since `/metrics` is always served.
    return name === 'console' || name === 'zipkin' ? name : [];
  });
}

function otlpProtocol(env: Env, signal: OtelSignal): Protocol {
  const protocol = (otlpVariable(env, signal, 'PROTOCOL')?.value ?? 'http/protobuf') as Protocol;
  const endpoint = otlpVariable(env, signal, 'ENDPOINT');
  if (!endpoint) return protocol;
  // The SDK would pass over a bad endpoint and send to localhost. The value is not shown: it may hold a password.
  const url = protocol === 'grpc' && !endpoint.value.includes('://') ? `https://${endpoint.value}` : endpoint.value;
  if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
    throw new UserError(`${endpoint.name} is not an http or https URL. Write it like http://collector:4318`);
  }
  return protocol;
}

/** The signal's own variable, or else the one for all signals. */
function otlpVariable(env: Env, signal: OtelSignal, option: string): { name: string; value: string } | undefined {
  for (const name of [`OTEL_EXPORTER_OTLP_${signal}_${option}`, `OTEL_EXPORTER_OTLP_${option}`]) {
    const value = text(env, name);
    if (value) return { name, value };
  }
  return undefined;
}

/** An empty variable counts as unset. */
function text(env: Env, variable: string): string | undefined {
  return env[variable]?.trim() || undefined;
}
