import { installerOf } from '../../lib/control-plane/programs.ts';
import { PROGRAMS } from './catalogue.js';

export type ProgramName = keyof typeof PROGRAMS;

const ensure = installerOf(PROGRAMS);
const found = new Map<string, Promise<Record<string, string>>>();

/** Finding a program runs it to learn its version, so without options that is done once. */
export const ensurePrograms: typeof ensure = (names, options) => {
  if (options) return ensure(names, options);
  if (!found.has(names.join())) found.set(names.join(), ensure(names));
  return found.get(names.join())!;
};
