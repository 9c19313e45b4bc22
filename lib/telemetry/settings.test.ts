import { expect, test } from 'vitest';
import { UserError } from '../base/errors.ts';
import { readSettings } from './settings.ts';

const ENDPOINT = { OTEL_EXPORTER_OTLP_ENDPOINT: 'http://127.0.0.1:4318' };

test.each([
  {},
  { OTEL_SERVICE_NAME: 'named' },
  { OTEL_EXPORTER_OTLP_ENDPOINT: ' ' },
  { OTEL_METRICS_EXPORTER: 'prometheus' },
  { ...ENDPOINT, OTEL_SDK_DISABLED: 'true' },
  { ...ENDPOINT, OTEL_TRACES_EXPORTER: 'none', OTEL_METRICS_EXPORTER: 'none' },
])('%j switches nothing on', (env) => {
  expect(readSettings(env)).toBeUndefined();
});

test("an endpoint switches on both signals, and a signal's own endpoint only that one", () => {
  const url = 'http://127.0.0.1:4318/v1';
  expect(readSettings(ENDPOINT)).toMatchObject({ traces: true, metrics: { exporters: ['http/protobuf'] } });
  expect(readSettings({ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: url })).toEqual({ traces: true, diagnostics: false });
  expect(readSettings({ OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: url })).toMatchObject({ traces: false, metrics: {} });
});

test('gRPC takes an endpoint with no scheme, and an export never outlasts its interval', () => {
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: '127.0.0.1:4317', OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' };
  expect(readSettings({ ...env, OTEL_METRIC_EXPORT_INTERVAL: '1000' })?.metrics).toEqual({
    exporters: ['grpc'],
    intervalMs: 1000,
    timeoutMs: 1000,
  });
});

test('an endpoint that is no URL is refused by name, with the fix and without its password', () => {
  const read = () => readSettings({ OTEL_EXPORTER_OTLP_ENDPOINT: 'user:hidden@127.0.0.1:4318' });
  expect(read).toThrow(UserError);
  expect(read).toThrow(/^OTEL_EXPORTER_OTLP_ENDPOINT is not an http or https URL/);
  expect(read).not.toThrow('hidden');
});
