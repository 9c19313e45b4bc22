import { createHmac, hash, timingSafeEqual } from 'node:crypto';
import type { SignatureScheme, Trigger } from '../../../lib/manifest/manifest.ts';

export type Headers = Record<string, string | undefined>;

/** Says why a request is not its sender's, or nothing if it is. No answer tells of the secret. */
export interface Verifier {
  /** What can be told before the body is read. */
  headers(headers: Headers, now: number): string | undefined;
  body(headers: Headers, body: Buffer): string | undefined;
}

/** How far a Standard Webhooks timestamp may be from now, either way, as in that project's own libraries. */
export const REPLAY_WINDOW_MS = 300_000;
const MISMATCH = 'The signature does not match.';

/** Digests are compared, so that the time taken shows neither the content nor the length. */
const same = (a: string, b: string): boolean =>
  timingSafeEqual(hash('sha256', a, 'buffer'), hash('sha256', b, 'buffer'));

const lacking = (headers: Headers, ...names: string[]): string | undefined => {
  const name = names.find((each) => !headers[each]);
  return name && `The header ${name} is missing.`;
};

const SCHEMES: Record<SignatureScheme, (secret: string) => Verifier | string> = {
  bearer: (secret) => ({
    headers({ authorization = '' }) {
      const [, token] = /^Bearer +(.*)$/i.exec(authorization) ?? [];
      if (token === undefined) return 'The header Authorization: Bearer TOKEN is missing.';
      return same(token, secret) ? undefined : 'The token does not match.';
    },
    body: () => undefined,
  }),

  github: (secret) => ({
    headers: (headers) => lacking(headers, 'x-hub-signature-256'),
    body(headers, body) {
      const expected = `sha256=${createHmac('sha256', secret).update(body).digest('hex')}`;
      return same(headers['x-hub-signature-256'] ?? '', expected) ? undefined : MISMATCH;
    },
  }),

  'standard-webhooks'(secret) {
    const encoded = secret.replace(/^whsec_/, '');
    if (!/^[A-Za-z0-9+/]{2,}={0,2}$/.test(encoded)) return 'is not whsec_ followed by base64';
    const key = Buffer.from(encoded, 'base64');
    return {
      headers(headers, now) {
        const missing = lacking(headers, 'webhook-id', 'webhook-timestamp', 'webhook-signature');
        const sent = headers['webhook-timestamp'] ?? '';
        if (missing || (/^\d+$/.test(sent) && Math.abs(now - Number(sent) * 1000) <= REPLAY_WINDOW_MS)) return missing;
        return `webhook-timestamp is not within ${REPLAY_WINDOW_MS / 60_000} minutes of now, in seconds.`;
      },
      body(headers, body) {
        const signed = createHmac('sha256', key).update(`${headers['webhook-id']}.${headers['webhook-timestamp']}.`);
        const expected = `v1,${signed.update(body).digest('base64')}`;
        // While its secret is being replaced, a sender signs with the old one and the new.
        const given = (headers['webhook-signature'] ?? '').split(' ', 16);
        return given.some((signature) => same(signature, expected)) ? undefined : MISMATCH;
      },
    };
  },
};

/** The verifier, or else what is wrong with the secret. */
export function verifierOf({ verify, secretEnv }: Trigger, given: string | undefined): Verifier | string {
  // A secret that was read from a file often ends in a newline, and may begin with a byte order mark.
  const secret = given?.trim();
  const verifier = secret ? SCHEMES[verify](secret) : given === undefined ? 'is not set' : 'is empty';
  if (typeof verifier !== 'string') return verifier;
  return `Its secret, ${secretEnv}, ${verifier}, so every request is refused. Set that variable in the function's environment.`;
}
