import assert from 'node:assert/strict';
import { join } from 'node:path';
import { startProvider } from '../../../functions/dns/provider.ts';
import { ROOT } from '../../support/evenkeel.ts';
import { NAMESPACE } from '../objects.ts';
import type { Scenario } from '../scenario.ts';

const PER_SECOND = 20;
const apiVersion = 'examples.evenkeel.dev/v1';
const RECORDS = `/apis/${apiVersion}/namespaces/${NAMESPACE}/dnsrecords`;

export default {
  title: ({ size }) => `${size(200, 60)} DNS records, at a provider that allows ${PER_SECOND} requests a second`,
  contenders: ['embedded', 'distributed'],
  targets: [
    { figure: 'share of the limit used', atLeast: true, embedded: 0.9, distributed: 0.9 },
    { figure: 'answers of 429', embedded: 0, distributed: 0 },
  ],
  async trial(contender, { rig, size }) {
    const count = size(200, 60);
    const provider = await startProvider({ perSecond: PER_SECOND });
    try {
      const options = { functions: join(ROOT, 'functions/dns'), flags: ['--install-crds'], env: provider.env };
      const replicas = contender.name === 'embedded' ? 1 : 3;
      for (let started = 0; started < replicas; started++) await contender.start(options);
      await contender.settle();
      const create = (_: unknown, n: number) =>
        rig.cluster.api('POST', RECORDS, {
          ...{ apiVersion, kind: 'DnsRecord', metadata: { name: `r${n}` } },
          spec: { name: `r${n}.example.com`, value: '192.0.2.1' },
        });
      await Promise.all(Array.from({ length: count }, create));
      await contender.until(() => provider.records.size === count, 'every record', 200);
      await contender.settle(count);

      const { requests } = provider;
      const served = requests.filter(({ code }) => code !== 429);
      assert.ok(served.length >= 2 * count, 'a read and a write for each record');
      const seconds = (served.at(-1)!.at - served[0]!.at) / 1000;
      return {
        'share of the limit used': (served.length - 1) / seconds / PER_SECOND,
        'answers of 429': requests.length - served.length,
        'first to last request, s': seconds,
        replicas,
      };
    } finally {
      await contender.stop();
      provider.stop();
      await rig.etcd.remove('examples.evenkeel.dev/dnsrecords/');
      await contender.until(
        async () => !(await rig.cluster.get(`${RECORDS}?resourceVersion=0`))?.items.length,
        'no records',
      );
    }
  },
} satisfies Scenario;
