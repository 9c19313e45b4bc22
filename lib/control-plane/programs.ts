import { UserError } from '../base/errors.ts';
import { ensureProgram, MissingProgramError } from './install/install.js';
import type { InstallOptions, ProgramName } from './install/types.ts';

export type { InstallOptions, ProgramName };

/** The path of each named program. Those that are missing or too old are installed into the cache folder first. */
export async function ensurePrograms<Name extends ProgramName>(
  names: readonly Name[],
  options: InstallOptions = {},
): Promise<Record<Name, string>> {
  const paths: Partial<Record<Name, string>> = {};
  try {
    for (const name of names) paths[name] = await ensureProgram(name, options);
  } catch (error) {
    throw error instanceof MissingProgramError ? new UserError(error.message) : error;
  }
  return paths as Record<Name, string>;
}
