/** @import { Supplier } from './types.ts' */
import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { chmod, rename, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { run } from './commands.js';

/**
 * A release from the program's makers, checked against the checksum that they publish beside it.
 * @param {object} release
 * @param {string} release.id
 * @param {string} release.url an archive, unless `saveAs` is given
 * @param {string} release.checksums
 * @param {string} [release.bin] the archive's folder of programs
 * @param {string} [release.saveAs] the name of the program that the download is
 * @returns {Supplier}
 */
export function release({ id, url, checksums, bin = '', saveAs }) {
  return {
    id: `release-${id}`,
    label: "its makers' release",
    bin,
    async install(folder, { mirror, progress, env }) {
      const locate = (/** @type {string} */ address) => (mirror ? address.replace('https:/', () => mirror) : address);
      const name = basename(url);
      const expected = checksumOf(name, await (await get(locate(checksums))).text());
      if (!expected) throw new Error(`${locate(checksums)} has no checksum for ${name}`);

      const file = join(folder, 'download');
      progress(`  downloading ${locate(url)}`);
      const actual = await download(locate(url), file, expected.length === 128 ? 'sha512' : 'sha256', progress);
      if (actual !== expected) throw new Error(`${name} has the checksum ${actual}, not the published ${expected}`);

      if (saveAs) {
        await chmod(file, 0o755);
        await rename(file, join(folder, saveAs));
      } else {
        // Only macOS releases come as zip files, and its tar reads them.
        await run('tar', ['-xf', file, '--no-same-owner'], { env, cwd: folder });
        await rm(file);
      }
    },
  };
}

/**
 * Finds a file's checksum in the output of sha256sum or sha512sum, or in a text that is just the checksum.
 * @param {string} name
 * @param {string} text
 */
function checksumOf(name, text) {
  for (const line of text.trim().split('\n')) {
    const [, checksum, path] = /^([0-9a-f]{128}|[0-9a-f]{64})(?:\s+\*?(\S+))?$/i.exec(line.trim()) ?? [];
    if (checksum && (!path || basename(path) === name)) return checksum.toLowerCase();
  }
  return undefined;
}

/** @param {string} url */
async function get(url) {
  const response = await fetch(url).catch((error) => {
    throw new Error(`cannot reach ${url} (${error.cause?.code ?? error.cause?.message ?? error.message})`);
  });
  if (response.ok) return response;
  await response.body?.cancel();
  throw new Error(`${url} answered ${response.status}`);
}

/**
 * Saves a download and gives its checksum.
 * @param {string} url
 * @param {string} file
 * @param {string} algorithm
 * @param {(message: string) => void} progress
 */
async function download(url, file, algorithm, progress) {
  const response = await get(url);
  const total = Number(response.headers.get('content-length'));
  const hash = createHash(algorithm);
  let received = 0;
  let quarters = 0;
  async function* chunks() {
    for await (const chunk of response.body ?? []) {
      hash.update(chunk);
      received += chunk.length;
      const reached = total ? Math.min(4, Math.floor((4 * received) / total)) : 0;
      if (reached > quarters) progress(`  ${25 * reached}% of ${(total / 2 ** 20).toFixed(1)} MiB`);
      quarters = reached;
      yield chunk;
    }
  }
  await pipeline(chunks, createWriteStream(file)).catch((error) => {
    throw new Error(`the download of ${url} broke off (${error.message})`);
  });
  return hash.digest('hex');
}
