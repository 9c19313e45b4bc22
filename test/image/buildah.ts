import { execFile, spawn, spawnSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { UserError } from '../../lib/base/errors.ts';
import { containerOf, runAloud, type Runtime } from './runtime.ts';
import { fillStandIn } from './stand-in.ts';

const BASE = 'localhost/evenkeel-stand-in';
const TAG = 'localhost/evenkeel-check';

interface ImageConfig {
  User: string;
  Env: string[];
  Entrypoint: string[];
  Cmd: string[];
  WorkingDir: string;
}

/** For a machine with no engine: buildah builds on a stand-in for the base image, and bubblewrap runs the result. */
export function buildahRuntime(dir: string, cache: string): Runtime {
  const missing = ['buildah', 'bwrap', 'debootstrap'].some((name) => spawnSync(name, ['--version']).error);
  if (missing || process.getuid?.() !== 0) {
    throw new UserError(
      'Start Docker or Podman. Without either, run this as root after: apt-get install buildah bubblewrap debootstrap',
    );
  }
  // Storage of its own, in plain folders, leaves no image and no mount behind.
  const storage = ['--root', join(dir, 'storage'), '--runroot', join(dir, 'run'), '--storage-driver', 'vfs'];
  const buildah = async (...args: string[]): Promise<string> =>
    (await promisify(execFile)('buildah', [...storage, ...args])).stdout.trim();
  let root: string;
  let config: ImageConfig;

  return {
    description: 'buildah and bubblewrap, on a stand-in for the base image',

    async build(context, dockerfile) {
      mkdirSync(cache, { recursive: true });
      const base = await buildah('from', 'scratch');
      await fillStandIn(await buildah('mount', base), cache);
      await buildah('config', '--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', base);
      await buildah('commit', '--rm', base, BASE);
      const flags = ['--isolation=chroot', '--pull-never', `--build-arg=NODE_IMAGE=${BASE}`];
      await runAloud('buildah', [...storage, 'bud', ...flags, '--file', dockerfile, '--tag', TAG, context]);
      config = JSON.parse(await buildah('inspect', '--type=image', TAG)).OCIv1.config;
      root = await buildah('mount', await buildah('from', '--pull-never', TAG));
    },

    start({ args, user = config.User || '0:0', env, mounts }) {
      for (const target of Object.keys(mounts)) mkdirSync(join(root, target), { recursive: true });
      const variables = [...config.Env.map((each) => each.split(/=(.*)/, 2)), ...Object.entries(env)];
      const [uid, gid = '0'] = user.split(':');
      const command = [
        ...['--ro-bind', root, '/', '--proc', '/proc', '--dev', '/dev', '--perms', '1777', '--tmpfs', '/tmp'],
        ...Object.entries(mounts).flatMap(([target, source]) => ['--ro-bind', source, target]),
        ...['--clearenv', ...variables.flatMap((pair) => ['--setenv', ...pair]), '--chdir', config.WorkingDir],
        ...['--unshare-pid', '--as-pid-1', '--die-with-parent', '--info-fd', '3'],
        // A real change of user. bubblewrap's own --uid would only give root another number.
        ...['setpriv', `--reuid=${uid}`, `--regid=${gid}`, '--clear-groups', '--pdeathsig=keep'],
        ...config.Entrypoint,
        ...(args.length > 0 ? args : config.Cmd),
      ];
      const child = spawn('bwrap', command, { stdio: ['ignore', 'pipe', 'pipe', 'pipe'] });
      let info: Promise<unknown> | undefined;
      return containerOf(child, async (signal) => {
        const { 'child-pid': pid } = (await (info ??= json(child.stdio[3] as Readable))) as { 'child-pid': number };
        process.kill(pid, signal);
      });
    },

    // Its storage goes with `dir`.
    close: async () => {},
  };
}
