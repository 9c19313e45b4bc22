import type { Clock } from '../../base/clock.ts';
import { UserError } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import type { Logger } from '../../telemetry/log.ts';
import { textOf, textsOf } from './document.ts';
import type { Entry } from './kubeconfig.ts';
import { checkKeyPair, describe, readNamedFile, readPem } from './pem.ts';
import type { Profile } from './profile.ts';

/** What a request presents. */
export interface Identity {
  headers: Record<string, string | string[]>;
  cert?: string;
  key?: string;
  expiresAt: number;
}

/** What a plugin or provider hands out. */
export interface Issued {
  token?: string;
  cert?: string;
  key?: string;
  expiresAt: number;
}

export interface Surroundings {
  env: NodeJS.ProcessEnv;
  clock: Clock;
  log?: Logger;
  /** Aborts when the client closes. */
  signal: AbortSignal;
}

/** How long a token, certificate or authority read from a file is used before the file is read again. */
export const REREAD_MS = 60_000;

/** The part of an identity that is written down. It runs nothing and sends nothing, and throws for a user's mistake. */
export function writtenIdentity(user: Entry | undefined, now: number): Identity {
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
export async function loadIdentity(profile: Profile, around: Surroundings): Promise<Identity> {
  const { user } = profile;
  const written = writtenIdentity(user, around.clock.now());
  if (!user || written.headers.authorization) return written;
  let issued: Issued;
  if (user.fields['auth-provider']) issued = await (await import('./oidc.ts')).oidcToken(user, around);
  else if (user.fields.exec && !written.cert)
    issued = await (await import('./exec.ts')).runPlugin(user, profile, around);
  else return written;
  if (issued.token) written.headers.authorization = bearer(issued.token, describe(user));
  // A credential that arrives expired, as under clock skew, is left for the server to judge and not fetched per request.
  const expiresAt = Math.min(written.expiresAt, Math.max(issued.expiresAt, around.clock.now() + 1000));
  return { headers: written.headers, cert: issued.cert ?? written.cert, key: issued.key ?? written.key, expiresAt };
}

function bearer(token: string, owner: string): string {
  if (/^[\x20-\x7e]+$/.test(token.trim())) return `Bearer ${token.trim()}`;
  throw new UserError(`The token of ${owner} has a line break or another character that no token has. Copy it again.`);
}

function readToken(user: Entry): string | undefined {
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

function impersonation(user: Entry): Identity['headers'] {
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
