// A new certificate authority takes over in three steps, each of which waits until the one before has reached everybody:
//
//     signing ─start─▶ signing + next ─switch─▶ previous + signing ─finish─▶ signing
import { X509Certificate } from 'node:crypto';
import { AUTHORITY_LIFE_MS, type KeyPair } from './certificates.ts';

/** What the replicas share, in a Secret. */
export interface Keys {
  /** What the secret part of each webhook's path is made from. */
  token: string;
  signing: KeyPair;
  next?: KeyPair;
  /** The certificate of the authority that signed before. */
  previous?: string;
}

/** `replace` is for an authority that has expired: nobody trusts it, so there is nothing to hand over. */
export type RotationStep = 'replace' | 'start' | 'switch' | 'finish';

export interface RotationFacts {
  now: number;
  /** Somebody has asked for a new authority. */
  requested: boolean;
  /** The API server trusts all of these keys, and every replica serves under the one that signs. */
  settled: boolean;
}

export function nextStep(keys: Keys, { now, requested, settled }: RotationFacts): RotationStep | undefined {
  const leftMs = Date.parse(new X509Certificate(keys.signing.cert).validTo) - now;
  if (leftMs <= 0) return 'replace';
  if (keys.next) return settled ? 'switch' : undefined;
  if (keys.previous) return settled ? 'finish' : undefined;
  return requested || leftMs < AUTHORITY_LIFE_MS / 2 ? 'start' : undefined;
}

export async function takeStep(keys: Keys, step: RotationStep, make: () => Promise<KeyPair>): Promise<Keys> {
  const { token, signing, next } = keys;
  switch (step) {
    case 'replace':
      return { token, signing: await make() };
    case 'start':
      return { token, signing, next: await make() };
    case 'switch':
      return { token, signing: next!, previous: signing.cert };
    case 'finish':
      return { token, signing };
  }
}

/** Oldest first, so that the switch does not change it: each change of a CRD makes the API server end its watches. */
export function caBundleOf({ previous = '', signing, next }: Keys): string {
  return Buffer.from(previous + signing.cert + (next?.cert ?? '')).toString('base64');
}
