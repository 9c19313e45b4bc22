import { execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { containerOf, runAloud, type Runtime } from './runtime.ts';

const exec = promisify(execFile);

export const ENGINES = ['docker', 'podman'];

/** The first engine that answers. A client alone does not. */
export async function findEngine(): Promise<string | undefined> {
  for (const engine of ENGINES) {
    if (await exec(engine, ['info'], { timeout: 30_000 }).then(Boolean, () => false)) return engine;
  }
  return undefined;
}

export function engineRuntime(engine: string): Runtime {
  const tag = `localhost/evenkeel-check:${randomUUID()}`;
  return {
    description: `${engine}, on the Dockerfile's own base image`,
    build: (context, dockerfile) => runAloud(engine, ['build', '--file', dockerfile, '--tag', tag, context]),
    start({ args, user, env, mounts }) {
      const name = `evenkeel-check-${randomUUID()}`;
      const flags = [
        ...['--rm', '--name', name, '--network=host', '--read-only', '--tmpfs=/tmp', '--init=false'],
        ...['--cap-drop=ALL', '--security-opt=no-new-privileges', ...(user ? [`--user=${user}`] : [])],
        ...Object.entries(env).map(([key, value]) => `--env=${key}=${value}`),
        ...Object.entries(mounts).map(([target, source]) => `--volume=${source}:${target}:ro,z`),
      ];
      const child = spawn(engine, ['run', ...flags, tag, ...args]);
      return containerOf(child, async (signal) => void (await exec(engine, ['kill', '--signal', signal, name])));
    },
    close: async () => void (await exec(engine, ['rmi', '--force', tag])),
  };
}
