import { KeyObject, createPrivateKey, randomBytes, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';

/** A certificate and its private key, as PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

export const DAY_MS = 86_400_000;
export const AUTHORITY_LIFE_MS = 730 * DAY_MS;
/** The API server's clock may be behind ours. */
const BACKDATE_MS = DAY_MS;
const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

async function library(): Promise<typeof import('@peculiar/x509')> {
  await import('reflect-metadata');
  return import('@peculiar/x509');
}

const newKeys = () => webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
const toPem = (key: webcrypto.CryptoKey): string =>
  KeyObject.from(key).export({ type: 'pkcs8', format: 'pem' }) as string;

export async function newAuthority(now: number): Promise<KeyPair> {
  const [x509, keys] = await Promise.all([library(), newKeys()]);
  const cert = await x509.X509CertificateGenerator.createSelfSigned({
    // A name of its own, since two authorities are trusted together while one replaces the other.
    name: `CN=evenkeel-${randomBytes(6).toString('hex')}`,
    notBefore: new Date(now - BACKDATE_MS),
    notAfter: new Date(now + AUTHORITY_LIFE_MS),
    signingAlgorithm: ALGORITHM,
    keys,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
  });
  return { cert: `${cert.toString('pem')}\n`, key: toPem(keys.privateKey) };
}

/** Each replica signs its own, and keeps it in memory. It lasts as long as the authority does. */
export async function newServerCertificate(authority: KeyPair, host: string): Promise<KeyPair> {
  const [x509, keys] = await Promise.all([library(), newKeys()]);
  const { subject, notBefore, notAfter } = new x509.X509Certificate(authority.cert);
  const der = createPrivateKey(authority.key).export({ type: 'pkcs8', format: 'der' });
  const cert = await x509.X509CertificateGenerator.create({
    ...{ subject: 'CN=evenkeel', issuer: subject, notBefore, notAfter },
    signingAlgorithm: ALGORITHM,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', der, ALGORITHM, false, ['sign']),
    extensions: [
      new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? 'ip' : 'dns', value: host }]),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    ],
  });
  return { cert: cert.toString('pem'), key: toPem(keys.privateKey) };
}
