// Written by hand because @kubernetes/client-node's provider does not save a refreshed token to the kubeconfig (see
// `save`), and importing it loads all of that package's generated API.
import { readFile, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { messageOf } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import { Connections } from '../http/connections.ts';
import { send } from '../http/send.ts';
import { Deadline } from '../http/deadline.ts';
import { isLoopback, proxyFor } from '../http/proxy-choice.ts';
import { decodeText, parseJson, textOf } from './document.ts';
import type { IssuedCredential, LoginOptions } from './login.ts';
import { loadKubeconfig, type KubeconfigEntry } from './kubeconfig.ts';
import { describe, readAuthority } from './pem.ts';

type JsonObject = Record<string, unknown>;
type Tokens = { 'id-token': string; 'refresh-token': string };

const EXPIRY_MARGIN_MS = 10_000;
const ISSUER_TIMEOUT_MS = 30_000;

/** The `oidc` auth-provider: the saved ID token while it lasts, then a new one for the refresh token. */
export async function oidcToken(user: KubeconfigEntry, options: LoginOptions): Promise<IssuedCredential> {
  const config = configOf(user);
  const saved = await loadKubeconfig(user.file, {}).catch(() => undefined);
  // kubectl may have refreshed meanwhile, which can use up the refresh token that we hold.
  const onDisk = configOf(saved?.user.get(user.name));
  if (expiryOf(onDisk) > expiryOf(config)) Object.assign(config, onDisk);
  if (expiryOf(config) <= options.clock.now()) {
    const tokens = await refresh({ ...user, fields: config }, options).catch((error: unknown) => {
      throw new Error(`Cannot refresh the OIDC token of ${describe(user)}: ${messageOf(error)}. Log in again.`, {
        cause: error,
      });
    });
    Object.assign(config, tokens);
    await save(user, tokens).catch((error: unknown) =>
      options.log?.warn(`Cannot save the refreshed OIDC token to ${user.file}: ${messageOf(error)}`),
    );
  }
  return { token: textOf(config['id-token']), expiresAt: expiryOf(config) };
}

function configOf(user: KubeconfigEntry | undefined): JsonObject {
  const provider = user?.fields['auth-provider'];
  return isRecord(provider) && isRecord(provider.config) ? provider.config : {};
}

function expiryOf(config: JsonObject): number {
  const claims = parseJson(Buffer.from(textOf(config['id-token'])?.split('.')[1] ?? '', 'base64url').toString());
  return isRecord(claims) && typeof claims.exp === 'number' ? claims.exp * 1000 - EXPIRY_MARGIN_MS : 0;
}

async function refresh(provider: KubeconfigEntry, options: LoginOptions): Promise<Tokens> {
  const need = (field: string): string => {
    const value = textOf(provider.fields[field]);
    if (value === undefined) throw new Error(`it has no ${field}`);
    return value;
  };
  const grant = { grant_type: 'refresh_token', refresh_token: need('refresh-token') };
  const [id, secret] = [need('client-id'), textOf(provider.fields['client-secret']) ?? ''];
  const ca = readAuthority(provider, 'idp-certificate-authority');

  const ask = async (address: string, form?: Record<string, string>, headers = {}): Promise<JsonObject> => {
    const server = URL.parse(address);
    if (!server || (server.protocol !== 'https:' && !isLoopback(server)))
      throw new Error(`${address} is not an https URL`);
    const connections = new Connections({ server, proxy: proxyFor(server, undefined, options.env) });
    const deadline = new Deadline(options.clock, options.signal, ISSUER_TIMEOUT_MS, server.origin);
    try {
      const answer = await send(connections.pool({ ca }), deadline, server.origin, {
        method: form ? 'POST' : 'GET',
        path: server.pathname + server.search,
        headers: { accept: 'application/json', 'content-type': 'application/x-www-form-urlencoded', ...headers },
        body: form && new URLSearchParams(form).toString(),
      });
      const body = parseJson(answer.text);
      const fields = isRecord(body) ? body : {};
      return answer.code === 200
        ? fields
        : { error: `${answer.code} ${textOf(fields.error)?.slice(0, 80) ?? ''}`.trim() };
    } finally {
      deadline.release();
      await connections.close();
    }
  };

  const metadata = await ask(`${need('idp-issuer-url').replace(/\/$/, '')}/.well-known/openid-configuration`);
  const endpoint = textOf(metadata.token_endpoint);
  if (!endpoint) throw new Error(`the issuer names no token endpoint (${textOf(metadata.error) ?? '200'})`);
  // Issuers differ in where they want the client's name. Like kubectl, try the header and then the form.
  const basic = Buffer.from(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`).toString('base64');
  let answer = await ask(endpoint, grant, { authorization: `Basic ${basic}` });
  if (answer.error) answer = await ask(endpoint, { ...grant, client_id: id, ...(secret && { client_secret: secret }) });
  const token = textOf(answer.id_token);
  if (!token) throw new Error(`the issuer answered ${textOf(answer.error) ?? 'with no id_token'}`);
  return { 'id-token': token, 'refresh-token': textOf(answer.refresh_token) ?? grant.refresh_token };
}

/** Writes back under kubectl's own lock file. Otherwise a single-use refresh token would log the user out of kubectl. */
async function save(user: KubeconfigEntry, tokens: Tokens): Promise<void> {
  const [{ parseDocument, Scalar }, { needsQuotes }] = await Promise.all([import('yaml'), import('../yaml.ts')]);
  const file = await realpath(user.file);
  const [lock, draft] = [`${user.file}.lock`, `${file}.${process.pid}.tmp`];
  await writeFile(lock, '', { flag: 'wx' });
  try {
    const text = decodeText(await readFile(file));
    const isJson = parseJson(text) !== undefined;
    // With every scalar as text, the rest of the file is written back as it was.
    const document = parseDocument(text, isJson ? {} : { schema: 'failsafe', merge: true, uniqueKeys: false });
    const index = (document.toJS() as { users: (JsonObject | null)[] }).users.findIndex(
      (item) => item?.name === user.name,
    );
    if (index < 0) throw new Error('the user is no longer in it');
    for (const [field, value] of Object.entries(tokens)) {
      const scalar = Object.assign(new Scalar(value), needsQuotes(value) && { type: Scalar.QUOTE_DOUBLE });
      document.setIn(['users', index, 'user', 'auth-provider', 'config', field], scalar);
    }
    const updated = isJson ? `${JSON.stringify(document, null, 2)}\n` : document.toString({ lineWidth: 0 });
    await writeFile(draft, updated, { mode: (await stat(file)).mode });
    await rename(draft, file);
  } finally {
    await Promise.all([rm(draft, { force: true }), rm(lock, { force: true })]);
  }
}
