import { messageOf, UserError } from '../base/errors.ts';
import { ensurePrograms } from './programs.ts';

/**
 * The path of kube-controller-manager. Only conda-forge builds it for macOS, and most work needs none of its
 * controllers, so a throwaway cluster goes without it after a warning.
 */
export async function findControllerManager(warn: (message: string) => void): Promise<string | undefined> {
  try {
    return (await ensurePrograms(['kube-controller-manager']))['kube-controller-manager'];
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    warn(
      `This cluster has no garbage collection: children outlive their owners, and deleting a Namespace, or deleting in the foreground or with orphans, never ends. For that, ${messageOf(error)}`,
    );
    return undefined;
  }
}
