import { expect, test } from 'vitest';
import { tidyVariables } from './variables.ts';

test.each([
  ['OTEL_EXPORTER_OTLP_PROTOCOL', 'GRPC', 'grpc'],
  ['OTEL_EXPORTER_OTLP_TRACES_PROTOCOL', ' HTTP/JSON\r', 'http/json'],
  ['OTEL_TRACES_EXPORTER', 'OTLP, Console,', 'otlp,console'],
  ['OTEL_TRACES_SAMPLER', 'ParentBased_Always_Off', 'parentbased_always_off'],
  ['OTEL_EXPORTER_OTLP_COMPRESSION', 'GZIP', 'gzip'],
  ['OTEL_METRIC_EXPORT_TIMEOUT', '0', '2147483647'],
  ['OTEL_BSP_EXPORT_TIMEOUT', '0', '2147483647'],
  ['OTEL_EXPORTER_OTLP_TIMEOUT', '99999999999', '2147483647'],
  ['OTEL_BSP_SCHEDULE_DELAY', '0', '0'],
  ['OTEL_METRIC_EXPORT_TIMEOUT', ' ', undefined],
  ['OTEL_SERVICE_NAME', 'Mine', 'Mine'],
])('%s=%j is read as %j', (name, given, read) => {
  const env = { [name]: given };
  expect(tidyVariables(env)).toEqual([]);
  expect(env[name]).toBe(read);
});

test.each([
  ['OTEL_EXPORTER_OTLP_PROTOCOL', 'http', undefined, /"http"\. Use one of: http\/protobuf, http\/json, grpc/],
  ['OTEL_TRACES_EXPORTER', 'logging', undefined, /"logging"\. Use one of: otlp/],
  ['OTEL_METRICS_EXPORTER', 'logging,otlp', 'otlp', /"logging"/],
  ['OTEL_SDK_DISABLED', '1', undefined, /true, false/],
  ['OTEL_METRIC_EXPORT_INTERVAL', '10s', undefined, /Give milliseconds/],
  ['OTEL_METRIC_EXPORT_INTERVAL', '0', undefined, /Give milliseconds/],
  ['OTEL_EXPORTER_OTLP_TIMEOUT', '-1', undefined, /0 for no limit/],
  ['OTEL_BSP_MAX_EXPORT_BATCH_SIZE', '0', undefined, /Give a count/],
])('%s=%j leaves %j, and a warning with the fix', (name, given, left, fix) => {
  const env = { [name]: given };
  const problems = tidyVariables(env);
  expect(problems).toEqual([expect.stringMatching(fix)]);
  expect(problems[0]).toContain(name);
  expect(env[name]).toBe(left);
});
