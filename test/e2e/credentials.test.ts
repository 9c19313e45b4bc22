import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { UserError } from '../../lib/base/errors.ts';
import { ApiError } from '../../lib/kube/api-error.ts';
import { connect, type ConnectOptions } from '../../lib/kube/connect.ts';
import type { KubeClient } from '../../lib/kube/types.ts';
import { ensurePrograms } from '../../infra/toolchain/programs.ts';
import { createAuthority } from '../support/certificates.ts';
import { startCluster, type Cluster } from '../support/cluster.ts';
import { serveForTest, startForwardProxy, startGateway } from '../support/front-servers.ts';
import { VirtualClock } from '../support/virtual-clock.ts';
import { waitFor } from '../support/wait.ts';

const jwt = (exp: number): string => `e30.${Buffer.from(JSON.stringify({ exp })).toString('base64url')}.c2ln`;
const tokens = { ann: 'ann-token', bob: 'bob-token', olga: jwt(4e9) };
const REVIEW = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
const REVIEWS = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
const EXEC_V1 = 'client.authentication.k8s.io/v1';
const authority = createAuthority();
const loopback = authority.issue('loopback', ['127.0.0.1']);
const carl = authority.issue('carl');
const root = mkdtempSync(join(tmpdir(), 'evenkeel-credentials-'));
let cluster: Cluster;
let dir: string;
let ca: string;
let port: number;

beforeAll(async () => {
  writeFileSync(join(root, 'clients.crt'), authority.cert);
  cluster = await startCluster({ tokens, apiServerArgs: [`--client-ca-file=${join(root, 'clients.crt')}`] });
  ca = readFileSync(cluster.caFile, 'utf8');
  port = Number(new URL(cluster.url).port);
});
beforeEach(() => void (dir = mkdtempSync(join(root, 'case-'))));
afterAll(async () => {
  await cluster?.stop();
  rmSync(root, { recursive: true });
});

function write(name: string, content: string | Buffer | object): string {
  const path = join(dir, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === 'string' || Buffer.isBuffer(content) ? content : stringify(content), {
    mode: 0o700,
  });
  return path;
}

const config = (user: object, clusterFields: object = {}) => ({
  apiVersion: 'v1',
  kind: 'Config',
  'current-context': 'x',
  clusters: [{ name: 'c', cluster: { server: cluster.url, 'certificate-authority-data': btoa(ca), ...clusterFields } }],
  contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
  users: [{ name: 'u', user }],
});
const ANN = { token: tokens.ann };
const CARL = { 'client-certificate-data': btoa(carl.cert), 'client-key-data': btoa(carl.key) };
const NO_CA = { 'certificate-authority-data': undefined };

async function open(options: Partial<ConnectOptions>): Promise<KubeClient> {
  const client = await connect({ ...options, env: { PATH: process.env.PATH, HOME: dir, ...options.env } });
  onTestFinished(() => client.close());
  return client;
}
const openWith = (content: object, options: Partial<ConnectOptions> = {}) =>
  open({ kubeconfig: write('config', content), ...options });

type Review = { status: { userInfo: { username: string } } };
const userOf = async (client: KubeClient) =>
  (await client.request<Review>({ method: 'POST', path: REVIEWS, body: REVIEW })).status.userInfo;
const nameOf = async (client: KubeClient) => (await userOf(client)).username;

/** Who the server takes us for, having checked that it takes kubectl for the same in the same environment. */
async function likeKubectl(env: NodeJS.ProcessEnv) {
  const ours = await userOf(await open({ env }));
  const { kubectl } = await ensurePrograms(['kubectl']);
  const args = ['create', '--raw', REVIEWS, '-f', write('review.json', JSON.stringify(REVIEW))];
  const { stdout } = await promisify(execFile)(kubectl, args, { env: { PATH: process.env.PATH, HOME: dir, ...env } });
  expect(ours).toEqual((JSON.parse(stdout) as Review).status.userInfo);
  return ours;
}
const nameIn = async (content: string | Buffer | object, env = {}) =>
  (await likeKubectl({ KUBECONFIG: write('config', content), ...env })).username;

/** A plugin that prints the file `answer` as YAML, and logs what it was told at each run. */
function plugin(status: object, fields: object = {}) {
  write('bin/login', '#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "$RUNS"\ncat "$1"\n');
  const args = [write('answer', { apiVersion: EXEC_V1, kind: 'ExecCredential', status })];
  const env = [{ name: 'RUNS', value: join(dir, 'runs') }];
  return { exec: { apiVersion: EXEC_V1, command: './bin/login', interactiveMode: 'Never', args, env, ...fields } };
}
const runs = () =>
  readFileSync(join(dir, 'runs'), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

describe('a kubeconfig means what it means to kubectl', () => {
  test.each<[string, (yaml: string) => string | Buffer]>([
    ['with a byte order mark and CRLF', (yaml) => `\ufeff${yaml.replaceAll('\n', '\r\n')}`],
    ['in UTF-16', (yaml) => Buffer.from(`\ufeff${yaml}`, 'utf16le')],
    ['in big-endian UTF-16', (yaml) => Buffer.from(`\ufeff${yaml}`, 'utf16le').swap16()],
    ['as JSON with tabs', () => JSON.stringify(config(ANN), null, '\t')],
    ['between document markers', (yaml) => `# mine\n---\n${yaml}---\n`],
    ['with a repeated key', (yaml) => `current-context: old\n${yaml}`],
    ['with a merge key', (yaml) => `shared: &a {token: ann-token}\n${yaml.replace('token: ann-token', '<<: *a')}`],
    [
      'with wrapped base64',
      () => stringify(config(ANN, { 'certificate-authority-data': btoa(ca).replace(/.{76}/g, '$&\n') })),
    ],
    ['with "yes" for true', () => stringify(config(ANN, { ...NO_CA, 'insecure-skip-tls-verify': 'yes' }))],
  ])('saved %s', async (_, save) => {
    expect(await nameIn(save(stringify(config(ANN))))).toBe('ann');
  });

  test('in the home folder', async () => {
    write('.kube/config', config(CARL));
    expect((await likeKubectl({})).username).toBe('carl');
  });

  test('in a KUBECONFIG list, where the first definition wins and paths are relative to their own file', async () => {
    write('a/token', `${tokens.bob}\n`);
    write('b/ca.crt', ca);
    const files = [
      join(dir, 'missing'),
      '',
      write('empty', ''),
      write('a/config', {
        clusters: null,
        contexts: null,
        'current-context': '',
        users: [{ name: 'u', user: { tokenFile: 'token' } }],
      }),
      write('b/config', config(CARL, { ...NO_CA, 'certificate-authority': 'ca.crt' })),
      write('c/config', { ...config(ANN), 'current-context': 'other' }),
    ];
    expect((await likeKubectl({ KUBECONFIG: files.join(':') })).username).toBe('bob');
  });

  test('where a token file outranks a token, and a token outranks a plugin', async () => {
    expect(await nameIn(config({ ...ANN, tokenFile: write('token', tokens.bob) }))).toBe('bob');
    expect(await nameIn(config({ ...ANN, ...plugin({ token: tokens.bob }) }))).toBe('ann');
  });

  test('with impersonation', async () => {
    const as = {
      as: 'zoë',
      'as-uid': '7',
      'as-groups': ['a', 'b'],
      'as-user-extra': { 'example.com/team': ['red', 'blue'] },
    };
    expect(await likeKubectl({ KUBECONFIG: write('config', config({ token: cluster.token, ...as })) })).toEqual({
      username: 'zoë',
      uid: '7',
      groups: ['a', 'b', 'system:authenticated'],
      extra: { 'example.com/team': ['red', 'blue'] },
    });
  });

  test('with a plugin at a relative path that prints YAML and is told about the cluster', async () => {
    const extensions = [
      { name: 'client.authentication.k8s.io/exec', extension: { audience: 'a', cache: true, tries: 3 } },
    ];
    expect(await nameIn(config(plugin({ token: tokens.bob }, { provideClusterInfo: true }), { extensions }))).toBe(
      'bob',
    );
    const [ours, kubectls] = runs();
    expect(ours).toEqual(kubectls);
  });

  test('with a plugin that prints a client certificate', async () => {
    expect(await nameIn(config(plugin({ clientCertificateData: carl.cert, clientKeyData: carl.key })))).toBe('carl');
  });

  test.each(['http', 'https', 'socks5'])('with a proxy-url of %s', async (scheme) => {
    const proxy = await startForwardProxy(scheme, port, loopback);
    const fields = { 'proxy-url': proxy.url, 'certificate-authority-data': btoa(ca + authority.cert) };
    expect(await nameIn(config(CARL, fields))).toBe('carl');
    // Some builds of kubectl connect twice.
    expect(proxy.targets.slice(-2)).toEqual([`127.0.0.1:${port}`, `127.0.0.1:${port}`]);
    const refused = await openWith(config(ANN, { ...fields, 'proxy-url': proxy.url.replace('p%40ss', 'hunter2') }));
    await expect(nameOf(refused)).rejects.toThrow(/^(?!.*hunter2).*the proxy (answered 407|refused)/);
  });

  test('with HTTPS_PROXY and tls-server-name', async () => {
    const proxy = await startForwardProxy('http', port, loopback);
    const fields = { server: 'https://cluster.test', 'tls-server-name': 'kubernetes.default' };
    expect(await nameIn(config(ANN, fields), { HTTPS_PROXY: proxy.url })).toBe('ann');
    expect(proxy.targets.slice(-2)).toEqual(['cluster.test:443', 'cluster.test:443']);
  });

  test('with an expired OIDC token, whose single-use refresh is saved for kubectl', async () => {
    const grants: (string | null)[] = [];
    const server = createServer(loopback, async (request, response) => {
      if (request.method === 'GET') return void response.end(JSON.stringify({ token_endpoint: `${issuer}/token` }));
      grants.push(new URLSearchParams(await text(request)).get('refresh_token'));
      response.end(JSON.stringify({ id_token: tokens.olga, refresh_token: 'second' }));
    });
    const issuer: string = `https://127.0.0.1:${await serveForTest(server)}`;
    const provider = {
      'client-id': 'me',
      'id-token': jwt(1),
      'refresh-token': 'first',
      'idp-issuer-url': issuer,
      'idp-certificate-authority-data': btoa(authority.cert),
    };
    const before = `# mine\n${stringify(config({ 'auth-provider': { name: 'oidc', config: provider } }), { lineWidth: 0 })}`;
    expect(await nameIn(before)).toBe('olga');
    expect(grants).toEqual(['first']);
    expect(readFileSync(join(dir, 'config'), 'utf8')).toBe(
      before.replace(jwt(1), tokens.olga).replace(': first', ': second'),
    );
  });
});

describe('credentials that change', () => {
  test('a rotated token file is read within a minute, and one caught empty changes nothing', async () => {
    const clock = new VirtualClock();
    const client = await openWith(config({ tokenFile: write('token', tokens.ann) }), { clock });
    expect(await nameOf(client)).toBe('ann');
    for (const [token, name] of [
      ['', 'ann'],
      [tokens.bob, 'bob'],
    ] as const) {
      write('token', token);
      await clock.advance(60_000);
      expect(await nameOf(client)).toBe(name);
    }
  });

  test('a 401 picks up a new login, but never one for another server', async () => {
    const client = await openWith(config({ token: 'revoked' }));
    write('config', config(ANN, { server: `${cluster.url}/another` }));
    await expect(nameOf(client)).rejects.toMatchObject({ code: 401 });
    write('config', config(ANN));
    expect(await nameOf(client)).toBe('ann');
  });

  test('a rotated client certificate is used while a watch on the old one goes on', async () => {
    const clock = new VirtualClock();
    await cluster.kubectl(['create', 'clusterrolebinding', 'carl', '--clusterrole=cluster-admin', '--user=carl']);
    const client = await openWith(
      config({ 'client-certificate': write('crt', carl.cert), 'client-key': write('key', carl.key) }),
      { clock },
    );
    const watch = await waitFor(() =>
      client.stream({ method: 'GET', path: '/api/v1/namespaces/default/configmaps?watch=true&resourceVersion=0' }),
    );
    const dora = authority.issue('dora');
    write('crt', dora.cert);
    write('key', dora.key);
    await clock.advance(60_000);
    expect(await nameOf(client)).toBe('dora');
    await cluster.api('POST', '/api/v1/namespaces/default/configmaps', { metadata: { name: 'seen' } });
    expect(Buffer.from((await watch[Symbol.asyncIterator]().next()).value).toString()).toContain('"seen"');
  });

  test('a server under a new authority is refused until the CA file follows', async () => {
    const next = createAuthority();
    const gateway = await startGateway(cluster.url, ca, next.issue('gateway', ['127.0.0.1']));
    const client = await openWith(
      config(ANN, { ...NO_CA, server: gateway.url, 'certificate-authority': write('ca', authority.cert) }),
    );
    await expect(nameOf(client)).rejects.toMatchObject({ code: 0, reason: 'TLSError' });
    expect(gateway.seen).toEqual([]);
    write('ca', next.cert);
    expect(await nameOf(client)).toBe('ann');
  });

  test('one plugin run serves concurrent requests, until it expires or is refused', async () => {
    const clock = new VirtualClock();
    const expirationTimestamp = new Date(clock.now() + 600_000).toISOString();
    const client = await openWith(config(plugin({ token: 'revoked' })), { clock });
    const burst = async () => [...new Set(await Promise.all(Array.from({ length: 10 }, () => nameOf(client))))];
    await expect(nameOf(client)).rejects.toMatchObject({ code: 401 });
    expect(runs()).toHaveLength(2);
    plugin({ token: tokens.ann, expirationTimestamp });
    expect(await burst()).toEqual(['ann']);
    plugin({ token: tokens.bob });
    await clock.advance(599_000);
    expect(await burst()).toEqual(['ann']);
    await clock.advance(1000);
    expect(await burst()).toEqual(['bob']);
    expect(runs()).toHaveLength(4);
  });

  test("a pod uses its service account's files", async () => {
    write('pod/token', tokens.bob);
    write('pod/ca.crt', ca);
    write('pod/namespace', 'shop\n');
    const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: `${port}` };
    const client = await open({ env, serviceAccountDir: join(dir, 'pod') });
    expect(client.cluster).toEqual({ server: cluster.url, namespace: 'shop' });
    expect(await nameOf(client)).toBe('bob');
  });
});

describe('withToken', () => {
  test("presents neither the platform's certificate nor its impersonation", async () => {
    for (const [user, name] of [
      [CARL, 'carl'],
      [{ token: cluster.token, as: 'zoe' }, 'zoe'],
    ] as const) {
      const client = await openWith(config(user));
      expect(await nameOf(client)).toBe(name);
      const derived = client.withToken(async () => tokens.bob);
      expect(await nameOf(derived)).toBe('bob');
      await derived.close();
      expect(await nameOf(client)).toBe(name);
    }
  });

  test('asks for a fresh token after a 401', async () => {
    const client = await openWith(config(CARL));
    expect(await nameOf(client.withToken(async (stale) => (stale ? tokens.ann : 'revoked')))).toBe('ann');
  });

  test('never passes off a missing service account as a missing object', async () => {
    const client = (await openWith(config(CARL))).withToken(() =>
      Promise.reject(new ApiError({ code: 404, message: 'no account' })),
    );
    await expect(nameOf(client)).rejects.toMatchObject({ code: 0, message: 'no account', cause: { code: 404 } });
  });
});

describe('mistakes', () => {
  test.each<[string, () => Partial<ConnectOptions>]>([
    ['No kubeconfig was found', () => ({})],
    ['does not exist', () => ({ kubeconfig: join(dir, 'typo') })],
    ['line 2 is not valid YAML', () => ({ kubeconfig: write('config', 'users:\n- token: hunter2: [\n') })],
    ['has no current context', () => ({ kubeconfig: write('config', '') })],
    ['Its contexts: x', () => ({ kubeconfig: write('config', config(ANN)), context: 'typo' })],
    ['has no user "u"', () => ({ kubeconfig: write('config', { ...config(ANN), users: null }) })],
    ['has no server', () => ({ kubeconfig: write('config', config(ANN, { server: '' })) })],
    ['Remove one', () => ({ kubeconfig: write('config', config(ANN, { 'insecure-skip-tls-verify': true })) })],
    ['Cannot read the tokenFile', () => ({ kubeconfig: write('config', config({ tokenFile: 'typo' })) })],
    ['has a line break', () => ({ kubeconfig: write('config', config({ token: 'hunter2\nmore' })) })],
    [
      'is not base64 of a PEM',
      () => ({ kubeconfig: write('config', config({ ...CARL, 'client-key-data': 'hunter2' })) }),
    ],
    [
      'not a valid pair',
      () => ({ kubeconfig: write('config', config({ ...CARL, 'client-key-data': btoa(loopback.key) })) }),
    ],
    ['Use an exec plugin', () => ({ kubeconfig: write('config', config({ 'auth-provider': { name: 'gcp' } })) })],
    [
      'no service account token',
      () => ({
        env: { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: `${port}` },
        serviceAccountDir: dir,
      }),
    ],
  ])('connecting fails with "%s" and quotes no credential', async (message, options) => {
    const error = await open(options()).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UserError);
    expect(error.message).toContain(message);
    expect(error.message).not.toContain('hunter2');
  });

  test.each([
    ['it was not found. Ask the help desk', { command: './absent', installHint: 'Ask the help desk' }],
    ['exit code 3: session over', { command: 'sh', args: ['-c', 'echo hunter2; echo session over >&2; exit 3'] }],
    ['printed no ExecCredential', { command: 'sh', args: ['-c', 'echo hunter2'] }],
    ['more than 1 MiB', { command: 'yes', args: ['hunter2'] }],
    ['Make them agree', { apiVersion: `${EXEC_V1}beta1` }],
  ])('a plugin fails with "%s" and its output is not quoted', async (message, fields) => {
    const error = await nameOf(await openWith(config(plugin({ token: 'hunter2' }, fields)))).catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 0,
      reason: 'CredentialsUnavailable',
      message: expect.stringContaining(message),
    });
    expect(error.message).not.toContain('hunter2');
  });

  test("a name that is not in the server's certificate is refused", async () => {
    const client = await openWith(config(ANN, { 'tls-server-name': 'other.test' }));
    await expect(nameOf(client)).rejects.toThrow("Check the kubeconfig's server and tls-server-name");
  });
});
