import { UserError } from '../base/errors.ts';
import { catalogue } from './install/catalogue.js';
import { ensureProgram, MissingProgramError } from './install/install.js';
import type { InstallOptions, Program } from './install/types.ts';

export type { InstallOptions };

/** Gives the path of each named program. Those that are missing or too old are installed into the cache folder first. */
export type Installer<Known extends string> = <Name extends Known>(
  names: readonly Name[],
  options?: InstallOptions,
) => Promise<Record<Name, string>>;

export function installerOf<Known extends string>(programs: Record<Known, Program>): Installer<Known> {
  return async (names, options) => {
    const paths = {} as Record<Known, string>;
    try {
      for (const name of names) paths[name] = await ensureProgram(name, programs[name], options);
    } catch (error) {
      throw error instanceof MissingProgramError ? new UserError(error.message) : error;
    }
    return paths;
  };
}

export const ensurePrograms = installerOf(catalogue(process.platform, process.arch));
