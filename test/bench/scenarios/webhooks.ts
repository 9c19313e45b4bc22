import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { createAuthority } from '../../support/certificates.ts';
import type { Cluster } from '../../support/cluster.ts';
import { cli } from '../../support/evenkeel.ts';
import { refusalOf } from '../../support/webhooks.ts';
import { functionFile, type Contender } from '../contender.ts';
import { nameOf, NAMESPACE } from '../objects.ts';
import { quantile, type Scenario } from '../scenario.ts';

const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
const padding = 'x'.repeat(700);

/** Gives the bare webhook the same CRDs, and the rules that Evenkeel would register. */
async function startBare(contender: Contender, cluster: Cluster, GROUP: string): Promise<void> {
  const authority = createAuthority();
  const { cert, key } = authority.issue('webhook', ['127.0.0.1']);
  const { url } = await contender.start({ peer: 'webhook', env: { CERT: cert, KEY: key } });
  const at = (path: string) => ({ url: url.replace('http:', 'https:') + path, caBundle: btoa(authority.cert) });
  const generated = await cli(['generate', functionFile('webhooks'), '--only', 'crd', '-o', 'json'], {
    env: { GROUP },
  });
  for (const crd of JSON.parse(generated.stdout).items) {
    if (crd.spec.conversion) crd.spec.conversion.webhook.clientConfig = at('/convert');
    await cluster.api('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', crd);
  }
  const rules = [{ apiGroups: [GROUP], apiVersions: ['v1'], resources: ['gizmos'], operations: ['CREATE', 'UPDATE'] }];
  for (const [kind, path] of Object.entries({ mutating: '/mutate', validating: '/validate' })) {
    const webhook = { name: `gizmo.${GROUP}`, admissionReviewVersions: ['v1'], sideEffects: 'None', rules };
    const webhooks = [{ ...webhook, clientConfig: at(path) }];
    await cluster.api('POST', `${ADMISSION}/${kind}webhookconfigurations`, { metadata: { name: GROUP }, webhooks });
  }
}

export default {
  title: ({ size }) =>
    `${size(2000)} creates through mutate and validate; a first list of ${size(10_000)} through a converter`,
  contenders: ['baseline', 'embedded'],
  targets: [
    { figure: 'create p50, ms', against: 'baseline', embedded: 1.2 },
    { figure: 'create p99, ms', against: 'baseline', embedded: 1.5 },
    { figure: 'first list, s', against: 'baseline', embedded: 1.3 },
  ],
  async trial(contender, { rig: { cluster, etcd }, size }) {
    const GROUP = `g${randomUUID().slice(0, 8)}.example.com`;
    const flags = ['--install-crds', '--webhook-listen', '127.0.0.1:0'];
    if (contender.isEvenkeel) await contender.start({ functions: functionFile('webhooks'), flags, env: { GROUP } });
    else await startBare(contender, cluster, GROUP);

    const create = (name: string, message = 'hello'): Promise<any> =>
      cluster.api('POST', `/apis/${GROUP}/v1/namespaces/${NAMESPACE}/gizmos`, {
        ...{ apiVersion: `${GROUP}/v1`, kind: 'Gizmo', metadata: { name }, spec: { message, padding } },
      });
    const denies = async () => (await refusalOf(create(randomUUID(), 'forbidden')))?.includes('that is forbidden');
    await contender.until(denies, 'a denial');
    // The API server holds each create for two seconds while a CRD is less than five seconds old.
    for (let made = 0; made < size(1000, 5); made++) await create(`warm-${made}`);
    const latencies: number[] = [];
    for (let made = 0; made < size(2000); made++) {
      const began = performance.now();
      const { metadata } = await create(nameOf(made));
      latencies.push(performance.now() - began);
      assert.deepEqual(metadata.labels, { tier: 'free' });
    }

    // The API server fills its cache of a kind at the first request, and converts each object by itself to do so.
    const gadgets = Array.from({ length: size(10_000) }, (_, index) => ({
      ...{ apiVersion: `${GROUP}/v1`, kind: 'Gadget', spec: { message: nameOf(index), padding } },
      metadata: { name: nameOf(index), namespace: NAMESPACE, uid: randomUUID() },
    }));
    await etcd.put(`${GROUP}/gadgets/${NAMESPACE}/`, gadgets);
    let items: any[] = [];
    const list = async (): Promise<boolean> => {
      const answer = await cluster
        .api('GET', `/apis/${GROUP}/v2/gadgets`)
        .catch((error) => assert.equal(error.code, 429));
      return (items = answer?.items ?? []).length > 0;
    };
    const timed = async (): Promise<number> => {
      const began = performance.now();
      return ((await contender.until(list, 'the list', 50)) - began) / 1000;
    };
    const [first, next] = [await timed(), await timed()];
    assert.deepEqual(
      items.map(({ spec }) => spec.text),
      gadgets.map(({ spec }) => spec.message),
    );

    const figures = { 'create p50, ms': quantile(latencies, 0.5), 'create p99, ms': quantile(latencies, 0.99) };
    const memory = contender.memoryMb();
    for (const kind of ['mutating', 'validating'])
      await cluster.api('DELETE', `${ADMISSION}/${kind}webhookconfigurations`);
    // With its objects gone from etcd, the CRD can go without converting them again.
    await etcd.remove(`${GROUP}/`);
    for (const plural of ['gadgets', 'gizmos'])
      await etcd.remove(`apiextensions.k8s.io/customresourcedefinitions/${plural}.${GROUP}`);
    return { ...figures, 'first list, s': first, 'next list, s': next, 'memory, MiB': memory };
  },
} satisfies Scenario;
