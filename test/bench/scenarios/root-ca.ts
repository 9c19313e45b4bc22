import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { functionFile, type Contender } from '../contender.ts';
import type { Rig } from '../rig.ts';
import type { Scenario } from '../scenario.ts';
import { paced } from './latency.ts';

export const ROOT_CA = { functions: functionFile('root-ca') };

/** Returns a function that makes a namespace, and gives the milliseconds until the right CA was published there. */
export async function publisher(contender: Contender, rig: Rig): Promise<() => Promise<number>> {
  const published = new Map<string, string>();
  const seen = await rig.sightings(({ metadata, data }) => {
    if (metadata.name === 'kube-root-ca.crt') published.set(metadata.namespace, data['ca.crt']);
    return metadata.namespace;
  });
  const ca = readFileSync(rig.cluster.caFile, 'utf8');
  let made = 0;
  return async () => {
    const [name, sentAt] = [`ca-${++made}`, performance.now()];
    await rig.cluster.api('POST', '/api/v1/namespaces', { metadata: { name } });
    await contender.until(() => seen.has(name), 'the published CA', 50);
    assert.equal(published.get(name), ca);
    return seen.get(name)! - sentAt;
  };
}

export default {
  title: ({ size }) => `new namespace to its ConfigMap, ${size(100)} at 20 a second`,
  contenders: ['go', 'embedded', 'distributed'],
  targets: [],
  async trial(contender, { rig, size }) {
    const publish = await publisher(contender, rig);
    await contender.start(ROOT_CA);
    await Promise.all(Array.from({ length: size(100) }, publish));
    await contender.settle();
    const requests = await rig.countRequests();
    const figures = await paced(contender, size(100), publish);
    return { ...figures, 'writes per namespace': (await requests()).writes / size(100) };
  },
} satisfies Scenario;
