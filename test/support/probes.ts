import { writeFileSync } from 'node:fs';
import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import type { Cluster } from './cluster.ts';
import { cli, ROOT, startEvenkeel, type Instance } from './evenkeel.ts';
import { startFaultProxy } from './fault-proxy.ts';
import { waitFor } from './wait.ts';

/** Waits until the instance has cached all that the namespace holds, or with none, the cluster, and no key is waiting or running. */
export async function idle(cluster: Cluster, { url }: Instance, namespace?: string): Promise<void> {
  const within = namespace ? `/namespaces/${namespace}` : '';
  const look = async (): Promise<string | false> => {
    const newest = new Map<string, { count: number; version: number }>();
    const status = async (): Promise<any> => (await fetch(`${url}/api/v1/status`)).json();
    for (const { id, apiVersion, kind, labelSelector = '' } of (await status()).sources) {
      const path = `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}${within}/${plural(kind)}`;
      const { items } = await cluster.api('GET', `${path}?labelSelector=${encodeURIComponent(labelSelector)}`);
      newest.set(id, {
        count: items.length,
        version: Math.max(0, ...items.map((i: any) => +i.metadata.resourceVersion)),
      });
    }
    const { sources, functions } = await status();
    const cached = sources.every(({ id, synced, objects, checkpoint }: any) => {
      return synced && objects === newest.get(id)!.count && Number(checkpoint) >= newest.get(id)!.version;
    });
    return (
      cached && functions.every(({ queue }: any) => queue.waiting + queue.active === 0) && JSON.stringify([...newest])
    );
  };
  await waitFor(
    async () => {
      const first = await look();
      return first && first === (await look());
    },
    { what: 'the platform to be idle' },
  );
}

const plural = (kind: string): string => `${kind.toLowerCase().replace(/y$/, 'ie')}s`;

export type Probes = Awaited<ReturnType<typeof startProbes>>;

/** Runs a file of test/e2e/fixtures behind a fault proxy, with its primaries in a namespace of their own. */
export async function startProbes(cluster: Cluster, flags: string[], { fixture = 'probes.ts', confined = true } = {}) {
  const [namespace, proxy, gates] = await Promise.all([
    cluster.namespace(),
    startFaultProxy(cluster),
    mkdtemp(join(cluster.dir, 'gates-')),
  ]);
  const file = join(ROOT, 'test/e2e/fixtures', fixture);
  const args = [
    'run',
    file,
    '--install-crds',
    '--kubeconfig',
    proxy.kubeconfig,
    ...(confined ? ['-n', namespace] : []),
    '--lease',
    '30s',
    ...flags,
  ];
  const instance = await startEvenkeel(args, { env: { GATES: gates } });
  const core = (resource: string, name = ''): string =>
    `/api/v1/namespaces/${namespace}/${resource}/${name}`.replace(/\/$/, '');
  let made = 0;

  function named(kind: string, name: string) {
    const collection = `/apis/test.example.com/v1/namespaces/${namespace}/${plural(kind)}`;
    const path = `${collection}/${name}`;
    const lines = (msg: string | RegExp): any[] =>
      instance.logs.filter(
        (line) =>
          line.key === `${namespace}/${name}` && (typeof msg === 'string' ? line.msg === msg : msg.test(line.msg)),
      );
    const said = (): any[] => lines('said').map((line) => line.said);
    return {
      name,
      path,
      lines,
      said,
      runs: () => lines('run'),
      errors: (): string[] => lines(/ failed/).map(({ error }) => error),
      /** Waits until the last thing that it said is this. */
      says: (expected: unknown) =>
        waitFor(
          () => {
            if (JSON.stringify(said().at(-1)) === JSON.stringify(expected)) return true;
            throw new Error(JSON.stringify({ said: said(), errors: lines(/ failed/).at(-1)?.error }));
          },
          { what: `${name} to say ${JSON.stringify(expected)}` },
        ),
      create: (spec: object, metadata = {}) =>
        cluster.api('POST', collection, {
          apiVersion: 'test.example.com/v1',
          kind,
          metadata: { name, ...metadata },
          spec,
        }),
      async why(): Promise<any> {
        const query = new URLSearchParams({ function: kind.toLowerCase(), key: `${namespace}/${name}` });
        return (await fetch(`${instance.url}/api/v1/why?${query}`)).json();
      },
      get: () => cluster.get(path),
      edit: (spec: object) => cluster.api('PATCH', path, { spec }),
      patch: (patch: object) => cluster.api('PATCH', path, patch),
      delete: (propagationPolicy?: string) => cluster.api('DELETE', path, propagationPolicy && { propagationPolicy }),
    };
  }

  const settle = (): Promise<void> => idle(cluster, instance, confined ? namespace : undefined);
  await settle();
  return {
    namespace,
    file,
    proxy,
    instance,
    core,
    idle: settle,
    cli: (...command: string[]) => cli([...command, '--url', instance.url]),
    open: (gate: string) => writeFileSync(join(gates, gate), ''),
    /** The writes that the platform has sent to objects of this name. */
    writes: (name: string) =>
      proxy.requests.filter(({ method, path }) => method !== 'GET' && path.split('/').includes(name)),
    async make(spec: object, kind = 'Probe', metadata = {}) {
      const object = named(kind, `p${++made}`);
      await object.create(spec, metadata);
      return object;
    },
    async stop() {
      await instance.stop('SIGKILL');
      await proxy.stop();
    },
  };
}
