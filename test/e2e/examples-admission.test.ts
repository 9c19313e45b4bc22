import { Namespace, Pod, ServiceAccount } from 'evenkeel/kinds';
import { startTestCluster, type TestCluster } from 'evenkeel/testing';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { violations } from '../../functions/pod-security/standards.ts';
import { connect } from '../../lib/kube/connect.ts';
import { refusalOf } from '../support/webhooks.ts';

const HARDENED = {
  ...{ runAsNonRoot: true, allowPrivilegeEscalation: false },
  ...{ seccompProfile: { type: 'RuntimeDefault' }, capabilities: { drop: ['ALL'] } },
};
const container = (security: object = {}, more: object = {}) => {
  return { name: 'app', image: 'app', securityContext: { ...HARDENED, ...security }, ...more };
};
const podWith = (spec: object, metadata: object = {}): any => ({
  metadata,
  spec: { containers: [container()], ...spec },
});
const secured = (security: object, more?: object) => podWith({ containers: [container(security, more)] });

test.each([
  ['restricted', podWith({ volumes: [{ name: 'v', emptyDir: {} }] })],
  ['restricted', secured({ capabilities: { drop: ['ALL'], add: ['NET_BIND_SERVICE'] } })],
  [
    'restricted',
    podWith({ securityContext: { runAsNonRoot: true }, containers: [container({ runAsNonRoot: undefined })] }),
  ],
  [
    'restricted',
    podWith({ os: { name: 'windows' }, containers: [{ name: 'app', securityContext: { runAsNonRoot: true } }] }),
  ],
  ['restricted', podWith({ securityContext: { sysctls: [{ name: 'net.ipv4.tcp_syncookies', value: '1' }] } })],
  ['baseline', podWith({ volumes: [{ name: 'v', nfs: { server: 'nfs', path: '/' } }] })],
  ['baseline', podWith({ securityContext: { runAsNonRoot: false } })],
  ['baseline', podWith({ initContainers: [{ name: 'plain' }] })],
  ['baseline', secured({ runAsUser: 0 })],
  ['baseline', secured({ allowPrivilegeEscalation: undefined })],
  ['baseline', secured({ seccompProfile: undefined })],
  ['baseline', secured({ capabilities: { drop: ['NET_RAW'] } })],
  ['baseline', secured({ capabilities: { drop: ['ALL'], add: ['CHOWN'] } })],
  ['privileged', podWith({ hostIPC: true })],
  ['privileged', podWith({ volumes: [{ name: 'v', hostPath: { path: '/' } }] })],
  ['privileged', podWith({ securityContext: { sysctls: [{ name: 'kernel.msgmax', value: '1' }] } })],
  ['privileged', podWith({ securityContext: { seLinuxOptions: { type: 'spc_t' } } })],
  ['privileged', podWith({ securityContext: { windowsOptions: { hostProcess: true } } })],
  ['privileged', podWith({ ephemeralContainers: [container({ privileged: true })] })],
  ['privileged', podWith({}, { annotations: { 'container.apparmor.security.beta.kubernetes.io/app': 'unconfined' } })],
  ['privileged', secured({ appArmorProfile: { type: 'Unconfined' } })],
  ['privileged', secured({ seccompProfile: { type: 'Unconfined' } })],
  ['privileged', secured({ seLinuxOptions: { role: 'sysadm_r' } })],
  ['privileged', secured({ procMount: 'Unmasked' })],
  ['privileged', secured({ capabilities: { drop: ['ALL'], add: ['SYS_ADMIN'] } })],
  ['privileged', secured({}, { ports: [{ containerPort: 80, hostPort: 80 }] })],
  ['privileged', secured({}, { lifecycle: { preStop: { httpGet: { host: 'other.example', port: 80 } } } })],
])('pod-security: case %# meets %s, and nothing stricter', (level, pod) => {
  const met = (['restricted', 'baseline', 'privileged'] as const).find((each) => violations(each, pod).length === 0);
  expect(met).toBe(level);
});

describe('pod-security under evenkeel/testing', () => {
  const folder = new URL('../../functions/pod-security/', import.meta.url);
  let cluster: TestCluster;
  beforeAll(async () => {
    cluster = await startTestCluster(folder, { objects: [new URL('sample.yaml', folder)] });
  });
  afterAll(() => cluster?.stop());

  test("it denies by the namespace's level, also in one that is new, and spares an old pod's labels", async () => {
    const create = (namespace: string, spec: object) =>
      refusalOf(cluster.create(Pod, podWith({ serviceAccountName: 'web', ...spec }, { generateName: 'p', namespace })));
    expect(await create('guarded', {})).toBeUndefined();
    expect(await create('guarded', { hostPID: true })).toContain('baseline standard: the pod must not set hostPID');
    const containers = [{ name: 'app', image: 'app', securityContext: { privileged: true } }];
    expect(await create('guarded', { containers })).toContain('container "app" must not be privileged');

    const labels = { 'pod-security.evenkeel.dev/enforce': 'restrcted' };
    await cluster.create(Namespace, { metadata: { name: 'strict', labels } });
    await cluster.create(ServiceAccount, { metadata: { name: 'web', namespace: 'strict' } });
    expect(await create('strict', { securityContext: { runAsUser: 0 } })).toContain('must not run as user 0');

    await cluster.patch(Namespace, 'guarded', { metadata: { labels } });
    await cluster.settled();
    const web = { metadata: { name: 'web', namespace: 'guarded' } };
    await cluster.patch(Pod, web, { metadata: { labels: { old: 'true' } } });
    const kube = await connect({ kubeconfig: cluster.kubeconfig, env: {} });
    const debug = kube.request({
      ...{ method: 'PATCH', path: '/api/v1/namespaces/guarded/pods/web/ephemeralcontainers' },
      headers: { 'content-type': 'application/merge-patch+json' },
      body: { spec: { ephemeralContainers: [{ name: 'debug', image: 'shell' }] } },
    });
    expect(await refusalOf(debug.finally(() => kube.close()))).toContain('container "debug" must set runAsNonRoot');
  });
});
