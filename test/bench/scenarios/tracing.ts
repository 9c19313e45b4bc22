import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { bothWays, type Figures, type Scenario } from '../scenario.ts';
import { converge } from './converge.ts';

/** With fewer Widgets, a 10% sample may hold nothing. */
const SURE_TO_SAMPLE = 500;

const working = (figures: Figures): number => figures['CPU, s']! - figures['of it before the first write, s']!;

export default {
  title: ({ size }) => `${size(2000)} new Widgets, with 10% of traces exported and without tracing`,
  contenders: ['embedded', 'distributed'],
  targets: [{ figure: 'CPU, traced against plain', embedded: 1.1, distributed: 1.1 }],
  async trial(contender, { rig, size }, round) {
    let tracedRuns = 0;
    const collector = createServer(async (request, response) => {
      // Protobuf holds a span's name as plain text.
      tracedRuns += (await buffer(request)).toString('latin1').split('reconcile widget').length - 1;
      response.end();
    });
    await once(collector.listen(0, '127.0.0.1').unref(), 'listening');
    const tracing = {
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `http://127.0.0.1:${(collector.address() as AddressInfo).port}/v1/traces`,
      OTEL_TRACES_SAMPLER: 'parentbased_traceidratio',
      OTEL_TRACES_SAMPLER_ARG: '0.1',
      // So that the cost of exporting falls inside the measurement.
      OTEL_BSP_SCHEDULE_DELAY: '500',
    };
    const measure = (env: Record<string, string>) => async (): Promise<Figures> => {
      await rig.clear();
      return converge(contender, rig, size(2000), { env }).finally(() => contender.stop());
    };
    const [plain, traced] = await bothWays(round, measure({}), measure(tracing)).finally(() => collector.close());
    assert(tracedRuns > 0 || size(2000) < SURE_TO_SAMPLE, "no run's span reached the collector");
    const pairs = ['CPU, s', 'wall from launch, s', 'memory, MiB'].flatMap((figure) => [
      [`plain ${figure}`, plain[figure]],
      [`traced ${figure}`, traced[figure]],
    ]);
    return {
      'CPU, traced against plain': traced['CPU, s']! / plain['CPU, s']!,
      'the same, from the first write': working(traced) / working(plain),
      'runs traced, %': (100 * tracedRuns) / traced.runs!,
      ...Object.fromEntries(pairs),
    };
  },
} satisfies Scenario;
