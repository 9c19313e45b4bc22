import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cp, mkdir, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

const root = fileURLToPath(new URL('../..', import.meta.url));

/** A user's environment: less what `npm test` says about this checkout, and less any Evenkeel or git setting. */
export const userEnv: NodeJS.ProcessEnv = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) =>
        !/^(npm_(package_|lifecycle_|command$|config_local_prefix$)|EVENKEEL_(?!CACHE_DIR)|GIT_|KUBECONFIG$|NODE_ENV$)/.test(
          name,
        ),
    ),
  ),
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_update_notifier: 'false',
};

/** Runs a command as a user would, and gives its stdout. A failure carries all of its output. */
export function runIn(cwd: string, command: string, args: string[]): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(command, args, { cwd, env: userEnv, maxBuffer: 64 * 2 ** 20 }, (error, stdout) =>
      error ? reject(new Error(`${error.message}\n${stdout}`, { cause: error })) : resolve(stdout),
    );
  });
}

/**
 * Commits a copy of the working tree, uncommitted work included, to a new repository in `folder`, and gives its git
 * URL. Building there leaves the checkout's own dist and node_modules alone.
 */
export async function snapshot(folder: string): Promise<string> {
  const listed = await runIn(root, 'git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  const files = listed.split('\0').filter((file) => file && existsSync(join(root, file)));
  for (const file of files) await cp(join(root, file), join(folder, file));

  const settings = [
    'user.name=test',
    'user.email=test@example.com',
    'commit.gpgsign=false',
    'core.hooksPath=/dev/null',
  ];
  const git = (...args: string[]): Promise<string> =>
    runIn(folder, 'git', [...settings.flatMap((setting) => ['-c', setting]), ...args]);
  await git('init', '--quiet');
  await git('add', '--all');
  await git('commit', '--quiet', '--message', 'Snapshot');
  return `git+${pathToFileURL(folder).href}`;
}

/** Runs `npm pack` in a snapshot, borrowing the checkout's build tools, and gives the tarball's path. */
export async function pack(snapshotFolder: string): Promise<string> {
  const modules = join(snapshotFolder, 'node_modules');
  await symlink(join(root, 'node_modules'), modules);
  try {
    const output = await runIn(snapshotFolder, 'npm', ['pack']);
    return join(snapshotFolder, output.trim().split('\n').at(-1)!);
  } finally {
    await rm(modules);
  }
}

/** Makes `folder` a new project and installs a tarball or git URL there. */
export async function installInProject(folder: string, source: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  await writeFile(
    join(folder, 'package.json'),
    JSON.stringify({ name: 'user-project', private: true, type: 'module' }),
  );
  await runIn(folder, 'npm', ['install', source]);
}
