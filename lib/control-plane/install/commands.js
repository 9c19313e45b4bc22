/** @import { Settings } from './types.ts' */
import { execFile } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { basename, resolve } from 'node:path';

const COMMAND_LIMIT_MS = 30 * 60_000;

/**
 * Every executable file with one of these names, in the order of the folders.
 * @param {string[]} names
 * @param {string[]} folders
 * @returns {string[]}
 */
export function executables(names, folders) {
  const paths = folders.flatMap((folder) => names.map((name) => resolve(folder, name)));
  return [...new Set(paths)].filter((path) => {
    try {
      accessSync(path, constants.X_OK);
      return statSync(path).isFile();
    } catch {
      return false;
    }
  });
}

/**
 * Runs a program without a shell and gives all that it printed. A failure carries its last lines.
 * @param {string} program
 * @param {string[]} args
 * @param {{ env: Settings['env'], cwd?: string, timeout?: number }} options
 * @returns {Promise<string>}
 */
export function run(program, args, { env, cwd, timeout = COMMAND_LIMIT_MS }) {
  return new Promise((succeed, fail) => {
    const child = execFile(program, args, { env, cwd, timeout, maxBuffer: 64 * 2 ** 20 }, (error, stdout, stderr) => {
      if (!error) return succeed(stdout + stderr);
      const lastLines = (stderr.trim() || stdout.trim()).split('\n').slice(-3).join(' ');
      const why = error.killed ? `no end after ${timeout / 1000} s` : lastLines || (error.signal ?? error.code);
      fail(new Error(`${basename(program)} failed: ${why}`));
    });
    child.stdin?.end();
  });
}
