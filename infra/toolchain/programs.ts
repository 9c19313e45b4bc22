import { installerOf } from '../../lib/control-plane/programs.ts';
import { PROGRAMS } from './catalogue.js';

export type ProgramName = keyof typeof PROGRAMS;

export const ensurePrograms = installerOf(PROGRAMS);
