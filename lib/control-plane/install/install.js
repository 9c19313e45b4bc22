/** @import { InstallOptions, Program, Settings } from './types.ts' */
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { fillOnce } from './cache.js';
import { executables, run } from './commands.js';

const STILL_WORKING_MS = 15_000;

export class MissingProgramError extends Error {}

/**
 * The path of a recent enough copy of a program: from KUBEBUILDER_ASSETS, PATH or the cache, or else newly installed.
 * @param {string} name
 * @param {Program} program
 * @param {InstallOptions} [options]
 * @returns {Promise<string>}
 */
export async function ensureProgram(name, program, options = {}) {
  const settings = settingsFrom(options);
  const cached = program.suppliers.map((supplier) => join(settings.cacheDir, supplier.id, supplier.bin));

  const findings = [];
  for (const path of executables([name, ...(program.aliases ?? [])], [...settings.searchPath, ...cached])) {
    const flaw = await flawOf(path, program, settings);
    if (!flaw) return path;
    findings.push(`${path}: ${flaw}`);
  }

  if (process.platform === 'win32') throw new MissingProgramError(`${name} cannot be set up on Windows. Use WSL.`);
  settings.progress(`Installing ${name} into ${settings.cacheDir}`);
  for (const finding of findings) settings.progress(`  passing over ${finding}`);
  const stillWorking = setInterval(() => settings.progress(`  still installing ${name}`), STILL_WORKING_MS);
  try {
    for (const supplier of program.suppliers) {
      const entry = join(settings.cacheDir, supplier.id);
      const flawIn = (/** @type {string} */ folder) => flawOf(join(folder, supplier.bin, name), program, settings);
      try {
        await fillOnce(entry, {
          progress: settings.progress,
          isDone: async () => !(await flawIn(entry)),
          async fill(folder) {
            await supplier.install(folder, settings);
            const flaw = await flawIn(folder);
            if (flaw) throw new Error(flaw);
          },
        });
        settings.progress(`  installed ${name} from ${supplier.label}`);
        return join(entry, supplier.bin, name);
      } catch (error) {
        const { message, syscall, path } = /** @type {NodeJS.ErrnoException} */ (error);
        if (syscall === 'mkdir' && path && settings.cacheDir.startsWith(path)) {
          const fix = 'Set EVENKEEL_CACHE_DIR to a folder that you can write to.';
          throw new MissingProgramError(`Cannot install ${name} into ${settings.cacheDir}: ${message}. ${fix}`);
        }
        findings.push(`${supplier.label}: ${message}`);
      }
    }
  } finally {
    clearInterval(stillWorking);
  }
  const wanted = program.oldest ? `${name} ${program.oldest} or later` : name;
  const lines = [`${wanted} is needed, and could not be installed.`, ...findings.map((line) => `  ${line}`)];
  throw new MissingProgramError([...lines, program.advice].join('\n'));
}

/**
 * @param {InstallOptions} options
 * @returns {Settings}
 */
function settingsFrom({ env = process.env, progress = (message) => void process.stderr.write(`${message}\n`) }) {
  const cacheRoot =
    env.EVENKEEL_CACHE_DIR || join(env.XDG_CACHE_HOME || join(env.HOME || homedir(), '.cache'), 'evenkeel');
  return {
    env,
    progress,
    searchPath: [env.KUBEBUILDER_ASSETS ?? '', ...(env.PATH ?? '').split(delimiter)].filter(Boolean),
    cacheDir: resolve(cacheRoot, 'programs'),
    mirror: env.EVENKEEL_RELEASE_MIRROR?.replace(/\/+$/, '') || undefined,
  };
}

/**
 * Why this copy of a program will not do, if it will not.
 * @param {string} path
 * @param {Program} program
 * @param {Settings} settings
 * @returns {Promise<string | undefined>}
 */
async function flawOf(path, { oldest, versionArgs = ['--version'] }, { env }) {
  let output;
  try {
    output = await run(path, versionArgs, { env, timeout: 60_000 });
  } catch (error) {
    return /** @type {Error} */ (error).message;
  }
  // A build that names no version, as conda-forge's docker-compose, gets the benefit of the doubt.
  const version = /\d+\.\d+(\.\d+)?/.exec(output)?.[0];
  const tooOld = oldest && version && version.localeCompare(oldest, 'en', { numeric: true }) < 0;
  return tooOld ? `version ${version} is too old` : undefined;
}
