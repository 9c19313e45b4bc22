import { expect } from 'vitest';
import type { Cluster } from './cluster.ts';
import { startProbes } from './probes.ts';
import { waitFor } from './wait.ts';

const PATHS: Record<string, string> = {
  ...Object.fromEntries(['Deployment', 'StatefulSet'].map((kind) => [kind, '/apis/apps/v1'])),
  Job: '/apis/batch/v1',
  Pool: '/apis/test.example.com/v1',
  ClusterRole: '/apis/rbac.authorization.k8s.io/v1',
};

/** Applies each of `spec.children`, which is a kind, an object and options, and prunes. It says how that ended. */
export const APPLY_ALL = `try {
  for (const [kind, child, options] of object.spec.children) await ctx.apply(eval(kind), child, options);
  await ctx.prune();
  say(object.metadata.generation);
} catch (error) {
  say(error.reason ?? error.message);
  throw error;
}`;

export type Child = [kind: string, object: any, options?: object];

export const podTemplate = (container: object = {}, spec: object = {}) => ({
  metadata: { labels: { app: 'web' } },
  spec: { containers: [{ name: 'web', image: 'example.com/web:1', ...container }], ...spec },
});

export const workload = (name: string, spec: object = {}) => ({
  metadata: { name },
  spec: { selector: { matchLabels: { app: 'web' } }, template: podTemplate(), ...spec },
});

export const job = (name: string, container?: object) => ({
  metadata: { name },
  spec: { template: podTemplate(container, { restartPolicy: 'Never' }) },
});

export type Owners = Awaited<ReturnType<typeof startOwners>>;

/** Runs test/e2e/fixtures/owners.ts over the whole cluster. */
export async function startOwners(cluster: Cluster, flags: string[]) {
  const probes = await startProbes(cluster, flags, { fixture: 'owners.ts', confined: false });
  const path = (kind: string, name = '', namespace = probes.namespace): string => {
    const within = kind === 'Namespace' || kind === 'ClusterRole' ? '' : `/namespaces/${namespace}`;
    return `${PATHS[kind] ?? '/api/v1'}${within}/${kind.toLowerCase()}s/${name}`.replace(/\/$/, '');
  };
  async function primary(kind: string, children: Child[], spec: object = {}, metadata: object = {}) {
    const made = await probes.make({ run: APPLY_ALL, children, ...spec }, kind, metadata);
    const converged = async (): Promise<unknown> => made.says((await made.get()).metadata.generation);
    return {
      ...made,
      converged,
      /** Edits the spec, and waits until a run has applied it. */
      wants: (next: Child[]) => made.edit({ children: next }).then(converged),
      gone: () => waitFor(async () => !(await made.get()), { what: `${made.name} to be gone` }),
    };
  }
  return {
    ...probes,
    path,
    primary,
    converged: async (...given: Parameters<typeof primary>) => {
      const made = await primary(...given);
      await made.converged();
      return made;
    },
    get: (...place: Parameters<typeof path>) => cluster.get(path(...place)),
    /** Makes an object as somebody else would. */
    makeAs: (manager: string, kind: string, object: any) =>
      cluster.api('POST', `${path(kind, '', object.metadata.namespace)}?fieldManager=${manager}`, object),
    gone: (...place: Parameters<typeof path>) =>
      waitFor(async () => !(await cluster.get(path(...place))), { what: `${place.join(' ')} to be gone` }),
    /** Not even its resourceVersion has changed. */
    async expectUntouched(kind: string, object: any) {
      expect(await cluster.get(path(kind, object.metadata.name, object.metadata.namespace))).toEqual(object);
    },
    /** What the platform has sent, but for its watches, as `METHOD name`. */
    sent: (): string[] =>
      probes.proxy.requests.flatMap(({ method, path, type }) =>
        type === 'other' || type === 'list' ? `${method} ${path.split('/').at(-1)}` : [],
      ),
  };
}
