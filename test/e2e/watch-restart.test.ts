import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../lib/kube/connect.ts';
import { startCluster } from '../support/cluster.ts';
import { followSource, sourceOf } from '../support/follow-source.ts';
import { waitFor } from '../support/wait.ts';

test(
  'every object converges through three kills of the API server under steady writes',
  { timeout: 300_000 },
  async () => {
    const cluster = await startCluster({ apiServerArgs: ['--watch-cache-sizes=configmaps#0'] });
    onTestFinished(() => cluster.stop());
    const client = await connect({ kubeconfig: cluster.kubeconfig, env: {} });
    onTestFinished(() => client.close());
    await cluster.api('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
      metadata: { name: 'widgets.example.com' },
      spec: {
        group: 'example.com',
        scope: 'Namespaced',
        names: { kind: 'Widget', plural: 'widgets' },
        versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
      },
    });
    const namespace = await cluster.namespace();
    const kinds = [
      { apiVersion: 'example.com/v1', kind: 'Widget', path: `/apis/example.com/v1/namespaces/${namespace}/widgets` },
      { apiVersion: 'v1', kind: 'ConfigMap', path: `/api/v1/namespaces/${namespace}/configmaps` },
      { apiVersion: 'v1', kind: 'Secret', path: `/api/v1/namespaces/${namespace}/secrets` },
    ].map((kind) => ({
      ...kind,
      written: 0,
      // Retries come fast enough to meet each stage of the server's start.
      follower: followSource({
        client,
        source: sourceOf(kind.apiVersion, kind.kind, { namespace }),
        backoff: { minMs: 50, maxMs: 200 },
        kindPollMs: 2000,
      }),
    }));

    let writing = true;
    onTestFinished(() => void (writing = false));
    const writers = kinds.map(async (entry) => {
      const { apiVersion, kind, path } = entry;
      for (let turn = 0; writing; turn++) {
        const object = `${path}/o${turn % 10}`;
        const body = { apiVersion, kind, metadata: { name: `o${turn % 10}`, labels: { turn: `${turn}` } } };
        const write =
          turn % 7 === 6
            ? cluster.api('DELETE', object)
            : cluster.api('PATCH', `${object}?fieldManager=test`, body, 'application/apply-patch+yaml');
        // Writes fail while the server is away.
        await write.then(
          () => entry.written++,
          () => {},
        );
        await sleep(25);
      }
    });
    const settle = async (): Promise<void> => {
      for (const kind of kinds) kind.written = 0;
      await waitFor(() => kinds.every(({ written, follower }) => written >= 15 && follower.state() === 'live'));
    };

    await settle();
    for (let kills = 0; kills < 3; kills++) {
      await cluster.killApiServer();
      await waitFor(() => kinds.every(({ follower }) => follower.state() === 'backing-off'));
      await cluster.startApiServer();
      await settle();
    }
    writing = false;
    await Promise.all(writers);

    for (const { path, follower } of kinds) {
      await follower.matches(() => cluster.api('GET', path));
      expect(follower.cache.objects.size).toBeGreaterThan(0);
      expect(follower.failures).not.toContain('malformed');
      expect(follower.logs.filter(({ msg }) => /pars(e|ing)|JSON|unexpected token/i.test(msg))).toEqual([]);
      expect(
        follower.batches.filter(({ checkpoint }) => checkpoint === '0'),
        'no kind was taken for removed',
      ).toEqual([]);
    }
    expect(kinds[1]!.follower.cache.syncs, 'a kind whose history survives is not listed again').toBe(1);
  },
);
