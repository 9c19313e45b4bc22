import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** @typedef {Record<string, { version?: string, integrity?: string, optional?: boolean }>} Packages */

/**
 * Whether node_modules holds what the lock file asks for, going by npm's own record of its last finished install.
 * @param {string} root
 */
export function packagesAreCurrent(root) {
  /** @type {(path: string) => Packages} */
  const read = (path) => JSON.parse(readFileSync(join(root, path), 'utf8')).packages;
  const wanted = read('package-lock.json');
  let installed;
  try {
    installed = read('node_modules/.package-lock.json');
  } catch {
    return false;
  }
  return Object.keys({ ...wanted, ...installed }).every((path) => {
    const [want, have] = [wanted[path], installed[path]];
    // The empty path is the project itself. Optional packages are mostly other platforms' binaries.
    if (!have) return path === '' || want?.optional;
    return want?.version === have.version && want?.integrity === have.integrity && existsSync(join(root, path));
  });
}
