// Written by hand because @kubernetes/client-node's ExecAuth sets no KUBERNETES_EXEC_INFO, gives a plugin no terminal
// and no time limit, and keeps a token that the server has refused.
import { spawn } from 'node:child_process';
import { sep } from 'node:path';
import { isatty } from 'node:tty';
import { messageOf } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import { decodeText, isTrue, parseDocument, textOf, textsOf } from './document.ts';
import type { IssuedCredential, LoginOptions } from './login.ts';
import type { KubeconfigEntry } from './kubeconfig.ts';
import { checkKeyPair, readAuthority } from './pem.ts';
import { pathIn, type Profile } from './profile.ts';

/** Long enough for a person to log in through a browser. */
const PLUGIN_TIMEOUT_MS = 300_000;
const MAX_OUTPUT_BYTES = 1 << 20;
const MAX_STDERR_CHARS = 1000;

/** Runs a client-go credential plugin. Errors quote its standard error, never its output. */
export async function runPlugin(
  user: KubeconfigEntry,
  profile: Profile,
  options: LoginOptions,
): Promise<IssuedCredential> {
  const exec = user.fields.exec as Record<string, unknown>;
  const named = String(exec.command);
  const command = named.includes('/') || named.includes(sep) ? pathIn(user, named) : named;
  try {
    const interactive = exec.interactiveMode !== 'Never' && isatty(0);
    if (exec.interactiveMode === 'Always' && !interactive) {
      throw new Error('it has interactiveMode: Always, and standard input is not a terminal');
    }
    const env = { ...options.env };
    for (const item of Array.isArray(exec.env) ? (exec.env as unknown[]) : []) {
      if (isRecord(item)) env[String(item.name)] = String(item.value ?? '');
    }
    env.KUBERNETES_EXEC_INFO = JSON.stringify({
      kind: 'ExecCredential',
      apiVersion: exec.apiVersion,
      spec: { interactive, cluster: isTrue(exec.provideClusterInfo) ? clusterInfo(profile) : undefined },
    });
    const output = await run(command, textsOf(exec.args), env, interactive, options);
    return readCredential(await parseDocument(decodeText(output)), exec.apiVersion);
  } catch (error) {
    const problem =
      (error as NodeJS.ErrnoException).code === 'ENOENT'
        ? `it was not found. ${textOf(exec.installHint)?.trim() ?? 'Install it, or correct its path in the kubeconfig.'}`
        : messageOf(error);
    throw new Error(`The credential plugin ${command} failed: ${problem}`, { cause: error });
  }
}

function clusterInfo({ cluster, clusterEntry }: Profile): Record<string, unknown> {
  const authority = readAuthority(clusterEntry, 'certificate-authority');
  const { extensions } = clusterEntry.fields;
  const extension = (Array.isArray(extensions) ? (extensions as unknown[]) : [])
    .filter(isRecord)
    .find(({ name }) => name === 'client.authentication.k8s.io/exec');
  return {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName,
    'insecure-skip-tls-verify': cluster.skipTLSVerify || undefined,
    'certificate-authority-data': authority && Buffer.from(authority).toString('base64'),
    'proxy-url': cluster.proxyUrl,
    config: extension?.extension ?? null,
  };
}

function run(
  command: string,
  args: string[],
  env: NodeJS.ProcessEnv,
  interactive: boolean,
  { clock, signal }: LoginOptions,
): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, {
      env,
      signal,
      killSignal: 'SIGKILL',
      // On a terminal the person must see prompts, such as a device code.
      stdio: [interactive ? 'inherit' : 'ignore', 'pipe', isatty(2) ? 'inherit' : 'pipe'],
    });
    const chunks: Buffer[] = [];
    let size = 0;
    let stderr = '';
    const fail = (error: Error): void => {
      cancel();
      if (child.pid !== undefined) child.kill('SIGKILL');
      child.stdout?.destroy();
      child.stderr?.destroy();
      reject(error);
    };
    const failWith = (problem: string): void =>
      fail(new Error(stderr.trim() ? `${problem}: ${stderr.trim()}` : problem));
    let cancel = clock.after(PLUGIN_TIMEOUT_MS, () => failWith('it gave no answer in 5m'));
    const finish = (): void => {
      cancel();
      if (child.exitCode === 0) resolve(Buffer.concat(chunks));
      else failWith(`it ended with ${child.signalCode ?? `exit code ${child.exitCode}`}`);
    };
    child.stdout?.on('data', (chunk: Buffer) => {
      if ((size += chunk.length) > MAX_OUTPUT_BYTES) failWith('it printed more than 1 MiB');
      else chunks.push(chunk);
    });
    child.stderr?.setEncoding('utf8').on('data', (text: string) => (stderr = (stderr + text).slice(-MAX_STDERR_CHARS)));
    child.on('error', fail).on('close', finish);
    // A browser or agent that the plugin started may hold standard error open for good.
    child.on('exit', () => {
      cancel();
      cancel = clock.after(1000, () => child.stderr?.destroy());
    });
  });
}

function readCredential(output: unknown, apiVersion: unknown): IssuedCredential {
  if (!isRecord(output) || !isRecord(output.status)) throw new Error('it printed no ExecCredential with a status');
  if (output.apiVersion !== apiVersion) {
    throw new Error(
      `it answered with apiVersion ${textOf(output.apiVersion)}, but the kubeconfig asks for ${String(apiVersion)}. Make them agree.`,
    );
  }
  const { status } = output;
  const [token, cert, key] = [status.token, status.clientCertificateData, status.clientKeyData].map(textOf);
  if (!token && !cert) throw new Error('it printed neither a token nor a client certificate');
  checkKeyPair(cert, key, 'its output');
  const expiry = textOf(status.expirationTimestamp);
  const expiresAt = expiry === undefined ? Infinity : Date.parse(expiry);
  if (Number.isNaN(expiresAt)) throw new Error('its expirationTimestamp is not an RFC 3339 time');
  return { token, cert, key, expiresAt };
}
