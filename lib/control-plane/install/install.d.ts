import type { InstallOptions, Program } from './types.ts';

/** A program could not be had. The message says what was tried and what to install. */
export class MissingProgramError extends Error {}

export function ensureProgram(name: string, program: Program, options?: InstallOptions): Promise<string>;
