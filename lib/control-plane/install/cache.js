// An entry of the cache is a symbolic link to a folder that one attempt filled. The link appears only once the folder
// is complete, so an interrupted install is never taken for a finished one. The folder itself is never renamed, since
// a conda environment holds its own path. The lock only saves a second download: two attempts share no files.
import { randomBytes } from 'node:crypto';
import { lstat, lutimes, mkdir, readlink, rename, rm, symlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const HEARTBEAT_MS = 5_000;
const ABANDONED_MS = 120_000;

/**
 * Makes `entry` a link to a new folder that `fill` has filled, unless another process does so first.
 * @param {string} entry
 * @param {object} steps
 * @param {(folder: string) => Promise<void>} steps.fill
 * @param {() => Promise<boolean>} steps.isDone
 * @param {(message: string) => void} steps.progress
 */
export async function fillOnce(entry, { fill, isDone, progress }) {
  const attempt = `${entry}.${process.pid}.${randomBytes(4).toString('hex')}`;
  const lock = `${entry}.lock`;
  await mkdir(dirname(entry), { recursive: true });

  for (let waiting = false; !(await claim(lock, attempt)); waiting = true) {
    if (await clearIfAbandoned(lock, entry)) continue;
    if (!waiting) progress('  another process is installing it: waiting');
    await sleep(200);
  }
  const heartbeat = setInterval(() => void lutimes(lock, new Date(), new Date()).catch(() => {}), HEARTBEAT_MS);
  try {
    if (await isDone()) return;
    await mkdir(attempt);
    await fill(attempt);
    await link(basename(attempt), entry);
  } catch (error) {
    await rm(attempt, { recursive: true, force: true });
    throw error;
  } finally {
    clearInterval(heartbeat);
    await rm(lock, { force: true });
  }
}

/**
 * Creates or replaces a symbolic link in one step.
 * @param {string} target
 * @param {string} path
 */
export async function link(target, path) {
  const temporary = `${path}.${randomBytes(4).toString('hex')}.link`;
  await symlink(target, temporary);
  await rename(temporary, path);
}

/**
 * @param {string} lock
 * @param {string} attempt
 */
function claim(lock, attempt) {
  return symlink(basename(attempt), lock).then(
    () => true,
    (error) => (error.code === 'EEXIST' ? false : Promise.reject(error)),
  );
}

/**
 * Removes the lock and the half-filled folder of an attempt whose process is gone.
 * @param {string} lock
 * @param {string} entry
 */
async function clearIfAbandoned(lock, entry) {
  const held = await Promise.all([readlink(lock), lstat(lock)]).catch((error) =>
    error.code === 'ENOENT' ? undefined : Promise.reject(error),
  );
  if (!held) return true;
  const [attempt, { mtimeMs }] = held;
  // The heartbeat covers a process id that has since gone to another process.
  if (isRunning(Number(attempt.split('.').at(-2))) && Date.now() - mtimeMs < ABANDONED_MS) return false;
  await rm(lock, { force: true });
  const finished = attempt === (await readlink(entry).catch(() => undefined));
  // A package manager that outlived the attempt may still write there; what stays behind is only wasted space.
  if (!finished) await rm(join(dirname(entry), basename(attempt)), { recursive: true, force: true }).catch(() => {});
  return true;
}

/** @param {number} pid */
function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return /** @type {NodeJS.ErrnoException} */ (error).code === 'EPERM';
  }
}
