import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { messageOf, UserError } from '../../base/errors.ts';
import { decodeText, textOf } from './document.ts';
import type { KubeconfigEntry } from './kubeconfig.ts';
import { pathIn } from './profile.ts';

/** The text of the file that a field names. */
export function readNamedFile(entry: KubeconfigEntry, field: string): string | undefined {
  const path = textOf(entry.fields[field]);
  if (path === undefined) return undefined;
  try {
    return decodeText(readFileSync(pathIn(entry, path)));
  } catch (error) {
    // A key or token pasted in place of a path must not be echoed.
    const shown = path.length > 255 || path.includes('\n') ? 'its value is not a path' : messageOf(error);
    throw new UserError(`Cannot read the ${field} of ${describe(entry)}: ${shown}. Correct the path.`);
  }
}

/** PEM text from `FIELD-data`, or else from the file that `FIELD` names. */
export function readPem(entry: KubeconfigEntry, field: string): string | undefined {
  const data = textOf(entry.fields[`${field}-data`]);
  const pem = data === undefined ? readNamedFile(entry, field) : decodeText(Buffer.from(data, 'base64'));
  if (pem === undefined || pem.includes('-----BEGIN ')) return pem;
  throw new UserError(
    data === undefined
      ? `The ${field} of ${describe(entry)} is not a PEM file. Correct the path or the file.`
      : `The ${field}-data of ${describe(entry)} is not base64 of a PEM file. Copy it again, whole.`,
  );
}

export function readAuthority(entry: KubeconfigEntry, field: string): string | undefined {
  const pem = readPem(entry, field);
  try {
    if (pem !== undefined) new X509Certificate(pem);
  } catch {
    throw new UserError(`The ${field} of ${describe(entry)} holds no valid certificate. Copy it again, whole.`);
  }
  return pem;
}

/** Also catches a rotation that has replaced only one of the two files so far. */
export function checkKeyPair(cert: string | undefined, key: string | undefined, owner: string): void {
  if (cert === undefined) return;
  if (key === undefined) throw new UserError(`The client certificate of ${owner} has no key. Add its client key.`);
  try {
    createSecureContext({ cert, key });
  } catch (error) {
    throw new UserError(
      `The client certificate and key of ${owner} are not a valid pair (${messageOf(error)}). Replace them.`,
    );
  }
}

export function describe(entry: KubeconfigEntry): string {
  return `${JSON.stringify(entry.name)} in ${entry.file}`;
}
