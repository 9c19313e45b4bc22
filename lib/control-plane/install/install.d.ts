import type { InstallOptions, ProgramName } from './types.ts';

/** A program could not be had. The message says what was tried and what to install. */
export class MissingProgramError extends Error {}

export function ensureProgram(name: ProgramName, options?: InstallOptions): Promise<string>;
