// Waits for the local API server, and then writes a kubeconfig for each of its users.
// The server's image has no program that a health check could run, so other services wait for this script.
import { chownSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const WAIT_MS = 180_000;
/** A name that is always in the certificate which the API server makes for itself. */
const SERVER_NAME = 'kubernetes';

function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set. See the kubeconfigs service in docker-compose.yml.`);
  return value;
}

const server = setting('SERVER');
const credentials = setting('CREDENTIALS_FOLDER');
const readCa = (): Buffer => readFileSync(join(credentials, 'certs/apiserver.crt'));
const users = readFileSync(join(credentials, 'tokens.csv'), 'utf8').split('\n');
const tokenOf = (uid: string): string => users.map((row) => row.split(',')).find((row) => row[2] === uid)![0]!;

function expectOk(path: string): Promise<void> {
  return new Promise((resolve, reject) => {
    const headers = { authorization: `Bearer ${tokenOf('admin')}` };
    const options = { ca: readCa(), servername: SERVER_NAME, headers, agent: false, signal: AbortSignal.timeout(5000) };
    get(server + path, options, (response) => {
      response.resume();
      if (response.statusCode === 200) resolve();
      else reject(new Error(`${path} answered ${response.statusCode}`));
    }).on('error', reject);
  });
}

async function waitForServer(): Promise<void> {
  for (const deadline = Date.now() + WAIT_MS; ; await sleep(200)) {
    try {
      await expectOk('/readyz');
      // This namespace is made a moment after the server calls itself ready.
      return await expectOk('/api/v1/namespaces/default');
    } catch (error) {
      if (Date.now() < deadline) continue;
      console.error(`The API server is not ready (${String(error)}). See why: docker compose logs kube-apiserver`);
      process.exit(1);
    }
  }
}

/** The file belongs to the owner of its folder, which on the host is the user. */
function write(folder: string, url: string, token: string, mode: number): void {
  const name = 'evenkeel-compose';
  const ca = readCa().toString('base64');
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server: url, 'tls-server-name': SERVER_NAME, 'certificate-authority-data': ca } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace: 'default' } }],
    'current-context': name,
  };
  const path = join(folder, 'kubeconfig');
  writeFileSync(`${path}.new`, `${JSON.stringify(config, null, 2)}\n`, { mode });
  const { uid, gid } = statSync(folder);
  if (statSync(`${path}.new`).uid !== uid) chownSync(`${path}.new`, uid, gid);
  renameSync(`${path}.new`, path);
}

await waitForServer();
// Each volume is mounted only where its kubeconfig is needed, by containers of different users.
write(setting('ADMIN_FOLDER'), server, tokenOf('admin'), 0o644);
write(setting('PLATFORM_FOLDER'), server, tokenOf('platform'), 0o644);
write(setting('HOST_FOLDER'), setting('SERVER_FROM_HOST'), tokenOf('admin'), 0o600);
console.log('The API server is ready. On the host: export KUBECONFIG=$PWD/infra/compose/host/kubeconfig');
