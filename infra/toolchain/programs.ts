import { UserError } from '../../lib/base/errors.ts';
import { installerOf } from '../../lib/control-plane/programs.ts';
import { PROGRAMS, RECENT_ETCD } from './catalogue.js';

export type ProgramName = keyof typeof PROGRAMS;

const ensure = installerOf(PROGRAMS);
const found = new Map<string, Promise<Record<string, string>>>();

/** Finding a program runs it to learn its version, so without options that is done once. */
export const ensurePrograms: typeof ensure = (names, options) => {
  if (options) return ensure(names, options);
  if (!found.has(names.join())) found.set(names.join(), ensure(names));
  return found.get(names.join())!;
};

/** The path of a recent etcd, or after a warning, of the usual one. */
export async function newestEtcd(warn: (message: string) => void): Promise<string> {
  try {
    return (await installerOf({ etcd: RECENT_ETCD })(['etcd'])).etcd;
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    warn(`${error.message}\nGoing on with an older etcd, which makes full lists slower.`);
    return (await ensurePrograms(['etcd'])).etcd;
  }
}
