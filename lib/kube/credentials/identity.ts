import { UserError } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import { textOf, textsOf } from './document.ts';
import type { KubeconfigEntry } from './kubeconfig.ts';
import type { IssuedCredential, LoginOptions } from './login.ts';
import { checkKeyPair, describe, readNamedFile, readPem } from './pem.ts';
import type { Profile } from './profile.ts';

/** The headers and client certificate that say who makes a request. */
export interface Identity {
  headers: Record<string, string | string[]>;
  cert?: string;
  key?: string;
  expiresAt: number;
}

/** How long a token, certificate or authority read from a file is used before the file is read again. */
export const REREAD_MS = 60_000;

/** The identity as far as the kubeconfig and its files give it, with no login. Throws for a mistake in them. */
export function staticIdentity(user: KubeconfigEntry | undefined, now: number): Identity {
  if (!user) return { headers: {}, expiresAt: Infinity };
  const { fields } = user;
  const headers = impersonation(user);
  const token = readToken(user);
  const username = textOf(fields.username);
  if (token) headers.authorization = bearer(token, describe(user));
  else if (username) {
    headers.authorization = `Basic ${Buffer.from(`${username}:${textOf(fields.password) ?? ''}`).toString('base64')}`;
  }
  const cert = readPem(user, 'client-certificate');
  const key = cert && readPem(user, 'client-key');
  checkKeyPair(cert, key, describe(user));
  const { exec, 'auth-provider': provider } = fields;
  if (exec && !(isRecord(exec) && textOf(exec.command) && textOf(exec.apiVersion))) {
    throw new UserError(`The exec plugin of ${describe(user)} needs a command and an apiVersion. Add them.`);
  }
  if (provider && !(isRecord(provider) && provider.name === 'oidc')) {
    throw new UserError(
      `The auth-provider of ${describe(user)} is not oidc, the only one that kubectl still has. Use an exec plugin, such as gke-gcloud-auth-plugin or kubelogin.`,
    );
  }
  const fromFiles = fields.tokenFile || fields['client-certificate'] || fields['client-key'];
  return { headers, cert, key, expiresAt: fromFiles ? now + REREAD_MS : Infinity };
}

/** As in kubectl, a plugin runs only for a user who has no token, password or certificate written down. */
export async function loadIdentity(profile: Profile, options: LoginOptions): Promise<Identity> {
  const { user } = profile;
  const fixed = staticIdentity(user, options.clock.now());
  if (!user || fixed.headers.authorization) return fixed;
  let issued: IssuedCredential;
  if (user.fields['auth-provider']) issued = await (await import('./oidc.ts')).oidcToken(user, options);
  else if (user.fields.exec && !fixed.cert)
    issued = await (await import('./exec.ts')).runPlugin(user, profile, options);
  else return fixed;
  if (issued.token) fixed.headers.authorization = bearer(issued.token, describe(user));
  // A credential that arrives expired, as under clock skew, is still used for a second, and not fetched per request.
  const expiresAt = Math.min(fixed.expiresAt, Math.max(issued.expiresAt, options.clock.now() + 1000));
  return { headers: fixed.headers, cert: issued.cert ?? fixed.cert, key: issued.key ?? fixed.key, expiresAt };
}

function bearer(token: string, owner: string): string {
  if (/^[\x20-\x7e]+$/.test(token.trim())) return `Bearer ${token.trim()}`;
  throw new UserError(`The token of ${owner} has a line break or another character that no token has. Copy it again.`);
}

function readToken(user: KubeconfigEntry): string | undefined {
  const inline = textOf(user.fields.token);
  try {
    const token = readNamedFile(user, 'tokenFile')?.trim();
    if (token === '') throw new UserError(`The tokenFile of ${describe(user)} is empty. Write a token to it.`);
    return token ?? inline;
  } catch (error) {
    if (inline) return inline;
    throw error;
  }
}

function impersonation(user: KubeconfigEntry): Identity['headers'] {
  const { fields } = user;
  const headers: Identity['headers'] = {};
  const add = (name: string, values: (string | undefined)[]): void => {
    // Headers go out as Latin-1, and the server reads them as UTF-8.
    const set = values.flatMap((value) => (value ? Buffer.from(value).toString('latin1') : []));
    if (set.length > 0) headers[`impersonate-${name}`] = set;
  };
  add('user', [textOf(fields.as)]);
  add('uid', [textOf(fields['as-uid'])]);
  add('group', textsOf(fields['as-groups']));
  for (const [key, values] of Object.entries(isRecord(fields['as-user-extra']) ? fields['as-user-extra'] : {})) {
    add(`extra-${encodeURIComponent(key)}`, textsOf(values));
  }
  if (!headers['impersonate-user'] && Object.keys(headers).length > 0) {
    throw new UserError(`The user ${describe(user)} impersonates groups, a UID or extras but no user. Add "as".`);
  }
  return headers;
}
