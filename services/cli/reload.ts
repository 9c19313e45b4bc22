import { readdirSync, statSync, watch, type FSWatcher } from 'node:fs';
import { dirname, join, resolve } from 'node:path';

const QUIET_MS = 100;
const SOURCE = /\.([cm]?[jt]sx?|json)$/;

function foldersUnder(path: string): string[] {
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [dirname(path)];
  const inner = readdirSync(path, { withFileTypes: true }).filter((entry) => {
    return entry.isDirectory() && entry.name !== 'node_modules' && !entry.name.startsWith('.');
  });
  return [path, ...inner.flatMap(({ name }) => foldersUnder(join(path, name)))];
}

/**
 * Calls `reload` after each burst of edits, one call at a time. It watches folders, not files, because editors save by
 * renaming. `reload` resolves to the files that it read. Returns the way to stop.
 */
export function reloadOnEdit(paths: string[], inputs: string[], reload: () => Promise<string[]>): () => Promise<void> {
  const watchers = new Map<string, FSWatcher>();
  let timer: NodeJS.Timeout | undefined;
  let reloading = Promise.resolve();
  let stopped = false;

  const follow = (files: string[]): void => {
    const wanted = new Set(
      stopped ? [] : [...paths.flatMap((path) => foldersUnder(resolve(path))), ...files.map(dirname)],
    );
    for (const [folder, watcher] of watchers) {
      if (!wanted.has(folder) && watchers.delete(folder)) watcher.close();
    }
    for (const folder of wanted) {
      if (watchers.has(folder) || !statSync(folder, { throwIfNoEntry: false })) continue;
      const watcher = watch(folder, (_, name) => {
        // A name with no extension may be a new folder.
        if (name && (name.startsWith('.') || (name.includes('.') && !SOURCE.test(name)))) return;
        clearTimeout(timer);
        timer = setTimeout(() => void (reloading = reloading.then(reload).then(follow)), QUIET_MS);
      });
      watchers.set(
        folder,
        watcher.on('error', () => watchers.delete(folder)),
      );
    }
  };

  follow(inputs);
  return () => {
    stopped = true;
    clearTimeout(timer);
    follow([]);
    return reloading;
  };
}
