import { generateKeyPairSync, randomBytes, sign, type KeyObject } from 'node:crypto';

export interface KeyPair {
  cert: string;
  key: string;
}

export interface Authority extends KeyPair {
  /** A certificate for a client called `name`, or for a server at `hosts` (DNS names or IPv4 addresses). */
  issue(name: string, hosts?: string[]): KeyPair;
}

// Node can read X.509 but not write it, and the tests should not need openssl.
function der(tag: number, ...parts: Uint8Array[]): Buffer {
  const body = Buffer.concat(parts);
  const size = body.length;
  const length = size < 128 ? [size] : size < 256 ? [0x81, size] : [0x82, size >> 8, size & 255];
  return Buffer.concat([Uint8Array.of(tag, ...length), body]);
}
const sequence = (...parts: Uint8Array[]): Buffer => der(0x30, ...parts);
const oid = (hex: string): Buffer => der(6, Buffer.from(hex, 'hex'));
const commonName = (name: string): Buffer => sequence(der(0x31, sequence(oid('550403'), der(12, Buffer.from(name)))));
const ECDSA_WITH_SHA256 = sequence(oid('2a8648ce3d040302'));
const IS_AUTHORITY = sequence(oid('551d13'), der(4, sequence(der(1, Uint8Array.of(255)))));

function altNames(hosts: string[]): Buffer {
  const names = hosts.map((host) =>
    /^[\d.]+$/.test(host) ? der(0x87, Uint8Array.from(host.split('.').map(Number))) : der(0x82, Buffer.from(host)),
  );
  return sequence(oid('551d11'), der(4, sequence(...names)));
}

function certify(name: string, extension: Buffer, issuer?: { name: string; privateKey: KeyObject }) {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const body = sequence(
    der(0xa0, der(2, Uint8Array.of(2))),
    der(2, Uint8Array.of(1), randomBytes(8)),
    ECDSA_WITH_SHA256,
    commonName(issuer?.name ?? name),
    sequence(der(0x17, Buffer.from('200101000000Z')), der(0x18, Buffer.from('20991231000000Z'))),
    commonName(name),
    publicKey.export({ type: 'spki', format: 'der' }),
    der(0xa3, sequence(extension)),
  );
  const signature = der(3, Uint8Array.of(0), sign('sha256', body, issuer?.privateKey ?? privateKey));
  const lines =
    sequence(body, ECDSA_WITH_SHA256, signature)
      .toString('base64')
      .match(/.{1,64}/g) ?? [];
  const cert = `-----BEGIN CERTIFICATE-----\n${lines.join('\n')}\n-----END CERTIFICATE-----\n`;
  return { name, privateKey, pair: { cert, key: privateKey.export({ type: 'pkcs8', format: 'pem' }).toString() } };
}

export function createAuthority(): Authority {
  const root = certify(`authority-${randomBytes(4).toString('hex')}`, IS_AUTHORITY);
  return { ...root.pair, issue: (name, hosts = ['client.test']) => certify(name, altNames(hosts), root).pair };
}
