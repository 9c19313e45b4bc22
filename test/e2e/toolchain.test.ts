import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { delimiter, dirname, join } from 'node:path';
import { beforeEach, describe, expect, test } from 'vitest';
import { UserError } from '../../lib/base/errors.ts';
import { executables } from '../../lib/control-plane/install/commands.js';
import { ensurePrograms, type ProgramName } from '../../infra/toolchain/programs.ts';
import { scratchFolder } from '../../lib/control-plane/server-process.ts';
import { startProcessGroup } from '../support/process-group.ts';
import { waitFor } from '../support/wait.ts';

// Each test gets a machine of its own: a PATH with no package manager, an empty cache, and a local release mirror.
const target = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
const KUBECTL = `/dl.k8s.io/release/v1.34.3/bin/${target.replace('-', '/')}/kubectl`;
const NATS = '/github.com/nats-io/nats-server/releases/download/v2.10.22';
const root = join(import.meta.dirname, '../..');

let dir: string;
let env: Record<string, string>;
let served: Map<string, string | Buffer | ((response: ServerResponse) => void)>;
let requests: string[];
let progress: string[];

beforeEach(async () => {
  const scratch = await scratchFolder("tool chain's");
  [dir, served, requests, progress] = [scratch.path, new Map(), [], []];
  const mirror = createServer((request, response) => {
    requests.push(request.url!);
    const answer = served.get(request.url!);
    if (typeof answer === 'function') answer(response);
    else if (answer === undefined) response.writeHead(404).end();
    else response.end(answer);
  });
  await once(mirror.listen(0, '127.0.0.1'), 'listening');
  mkdirSync(join(dir, 'path'));
  for (const name of ['tar', 'gzip', 'mkdir', 'cp']) {
    symlinkSync(executables([name], process.env.PATH!.split(delimiter))[0]!, join(dir, 'path', name));
  }
  env = {
    PATH: join(dir, 'path'),
    EVENKEEL_CACHE_DIR: join(dir, 'cache'),
    EVENKEEL_RELEASE_MIRROR: `http://127.0.0.1:${(mirror.address() as AddressInfo).port}`,
    MACHINE: dir,
  };
  return async () => {
    mirror.close().closeAllConnections();
    await scratch.remove();
  };
});

const ensure = async (name: ProgramName): Promise<string> =>
  (await ensurePrograms([name], { env, progress: (line) => progress.push(line) }))[name];
const sha256 = (content: string | Buffer): string => createHash('sha256').update(content).digest('hex');
const outputOf = (path: string): string => execFileSync(path, { encoding: 'utf8' }).trim();
const cached = (): string[] => readdirSync(join(dir, 'cache/programs'));

function script(path: string, body: string): string {
  mkdirSync(dirname(join(dir, path)), { recursive: true });
  writeFileSync(join(dir, path), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return join(dir, path);
}

function publishKubectl(): string {
  const program = '#!/bin/sh\necho Client Version: v1.34.3\n';
  served.set(KUBECTL, program).set(`${KUBECTL}.sha256`, sha256(program));
  return program;
}

describe('finding a program', () => {
  test('KUBEBUILDER_ASSETS goes before PATH, and neither costs a download or a word', async () => {
    const onPath = script('path/etcd', 'echo etcd Version: 3.10.1');
    expect(await ensure('etcd')).toBe(onPath);
    const inAssets = script('assets/etcd', 'echo etcd Version: 3.4.0');
    env.KUBEBUILDER_ASSETS = dirname(inAssets);
    expect(await ensure('etcd')).toBe(inAssets);
    expect([...requests, ...progress]).toEqual([]);
  });

  test('a copy that is too old or does not run is passed over', async () => {
    script('path/node', 'echo v20.20.2');
    script('broken/node', 'exit 127');
    const recent = script('later/node', 'echo v24.1.0');
    env.PATH = ['path', 'broken', 'later'].map((folder) => join(dir, folder)).join(delimiter);
    expect(await ensure('node')).toBe(recent);
  });

  test('what cannot be had gets one error with all that was tried and what to install', async () => {
    const old = script('path/redis-server', 'echo Redis server v=5.0.7');
    const error = await ensure('redis-server').catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UserError);
    expect(error.message.split('\n')).toEqual([
      'redis-server 7.0 or later is needed, and could not be installed.',
      `  ${old}: version 5.0.7 is too old`,
      '  conda-forge: needs micromamba or mamba or conda on PATH',
      "  Debian's redis-server package: needs apt-get on PATH",
      expect.stringMatching(/^Install it with: (sudo apt-get install redis-server|brew install redis)/),
    ]);
  });

  test('a cache folder that cannot be made names the setting to change', async () => {
    env.EVENKEEL_CACHE_DIR = script('a-file', '');
    await expect(ensure('kubectl')).rejects.toThrow('Set EVENKEEL_CACHE_DIR to a folder that you can write to');
  });
});

describe('package managers', () => {
  test('conda-forge goes before a release, and one package serves all of its programs', async () => {
    script('built/kube-apiserver', 'echo Kubernetes v1.34.3');
    script('built/kube-controller-manager', 'echo Kubernetes v1.34.3');
    script('path/mamba', 'echo "$@" >> "$MACHINE/calls"; mkdir -p "$5"; cp -R "$MACHINE/built" "$5/bin"');
    expect(dirname(await ensure('kube-apiserver'))).toBe(dirname(await ensure('kube-controller-manager')));
    expect(readFileSync(join(dir, 'calls'), 'utf8')).toMatch(
      /^create .* --override-channels --channel conda-forge kubernetes-server=1.34\n$/,
    );
    expect(requests).toEqual([]);
  });

  test('a package manager that fails gives way to the next source', async () => {
    script('path/conda', 'echo no such package >&2; exit 1');
    publishKubectl();
    expect(outputOf(await ensure('kubectl'))).toBe('Client Version: v1.34.3');
  });

  test("a Debian package is unpacked, from private lists when the system's are empty", async () => {
    script('built/usr/sbin/nats-server', 'echo nats-server: v2.9.10');
    script('path/dpkg', 'cp -R "$MACHINE/built" "$3"');
    script(
      'path/apt-get',
      `case "$*" in
        *Dir::State::Lists=*update) : > lists/fetched ;;
        *Dir::State::Lists=*"download nats-server") test -f lists/fetched && : > nats-server.deb ;;
        *) echo "E: Unable to locate package" >&2; exit 100 ;;
      esac`,
    );
    expect(outputOf(await ensure('nats-server'))).toBe('nats-server: v2.9.10');
    expect(requests).toEqual([]);
  });
});

describe("makers' releases", () => {
  test('an archive is checked against its line in the checksum list, unpacked, and then found in the cache', async () => {
    const name = `nats-server-v2.10.22-${target}`;
    script(`built/${name}/nats-server`, 'echo nats-server: v2.10.22');
    const archive = execFileSync('tar', ['-czf', '-', name], { cwd: join(dir, 'built') });
    served.set(`${NATS}/${name}.tar.gz`, archive);
    served.set(`${NATS}/SHA256SUMS`, `${sha256('other')}  ${name}.deb\n${sha256(archive)}  ${name}.tar.gz\n`);

    const path = await ensure('nats-server');
    expect(outputOf(path)).toBe('nats-server: v2.10.22');
    expect(progress.join('\n')).toMatch(/Installing nats-server[^]*100%[^]*installed nats-server/);
    expect(await ensure('nats-server')).toBe(path);
    expect(requests).toHaveLength(2);
  });

  test('the cache follows XDG_CACHE_HOME', async () => {
    publishKubectl();
    delete env.EVENKEEL_CACHE_DIR;
    env.XDG_CACHE_HOME = join(dir, 'xdg');
    expect(await ensure('kubectl')).toContain(join(dir, 'xdg/evenkeel/'));
  });

  test('a download with the wrong checksum is never run or kept', async () => {
    publishKubectl();
    served.set(KUBECTL, '#!/bin/sh\n: > "$MACHINE/ran"\n');
    await expect(ensure('kubectl')).rejects.toThrow(/kubectl has the checksum \w{64}, not the published \w{64}/);
    expect(existsSync(join(dir, 'ran'))).toBe(false);
    expect(cached()).toEqual([]);
  });

  test('without a published checksum nothing is downloaded', async () => {
    publishKubectl();
    served.set(`${KUBECTL}.sha256`, '<html>Sign in to this network</html>');
    await expect(ensure('kubectl')).rejects.toThrow('has no checksum for kubectl');
    expect(requests).not.toContain(KUBECTL);
  });

  test('a download that breaks off says so and leaves nothing', async () => {
    publishKubectl();
    served.set(KUBECTL, (response) => response.writeHead(200).write('#!/bin', () => response.socket!.end()));
    await expect(ensure('kubectl')).rejects.toThrow('broke off');
    expect(cached()).toEqual([]);
  });

  test('installs at the same time share one download', async () => {
    publishKubectl();
    const paths = await Promise.all([ensure('kubectl'), ensure('kubectl'), ensure('kubectl')]);
    expect(paths.map(outputOf)).toEqual(Array(3).fill('Client Version: v1.34.3'));
    expect(requests.filter((path) => path === KUBECTL)).toHaveLength(1);
  });

  test('when an install is killed half way, the one waiting for it takes over and clears its remains', async () => {
    const program = publishKubectl();
    served.set(KUBECTL, (response) => response.writeHead(200).write(program.slice(0, 10)));
    const source = "(await import('./infra/toolchain/programs.ts')).ensurePrograms(['kubectl'])";
    const first = startProcessGroup(process.execPath, ['--input-type=module', '-e', source], { cwd: root, env });
    await waitFor(() => requests.includes(KUBECTL));

    publishKubectl();
    const second = ensure('kubectl');
    await waitFor(() => progress.some((line) => line.includes('another process is installing it')));
    first.signal('SIGKILL');
    expect(outputOf(await second)).toBe('Client Version: v1.34.3');
    expect(cached().filter((name) => name.includes(`.${first.pid}.`) || name.endsWith('.lock'))).toEqual([]);
  });
});

describe('the npm scripts on a fresh clone', () => {
  const lock = (version: string): string => JSON.stringify({ packages: { '': {}, 'node_modules/a': { version } } });

  beforeEach(() => {
    for (const path of ['package.json', 'infra/toolchain', 'lib/control-plane/install']) {
      cpSync(join(root, path), join(dir, 'clone', path), { recursive: true });
    }
    writeFileSync(join(dir, 'clone/package-lock.json'), lock('1.0.0'));
    const programs = 'etcd kube-apiserver kube-controller-manager kubectl redis-server nats-server helm docker-compose';
    for (const name of `${programs} prometheus promtool chromium`.split(' ')) script(`path/${name}`, 'echo 99.0');
    script('path/npm', 'echo "npm $1"; mkdir -p node_modules/a; cp package-lock.json node_modules/.package-lock.json');
    script('path/node', 'echo v20.20.2');
    script(
      'later/node',
      'echo "v24.0.0 $*, PATH has $([ "$1" = --version ] || node --version)"; [ "$1" != "$FAILING" ]',
    );
    env.PATH += delimiter + join(dir, 'later');
  });

  async function run(...args: string[]): Promise<{ code: number | null; output: string }> {
    const job = startProcessGroup(process.execPath, [join(dir, 'clone/infra/toolchain/run.js'), ...args], { env });
    return { code: await job.closed, output: job.output() };
  }

  test('the work runs under the recent Node, which also leads PATH', async () => {
    const { code, output } = await run('chaos', '--seed', '7');
    expect(output).toContain('v24.0.0 test/chaos/main.ts --seed 7, PATH has v24.0.0');
    expect(code).toBe(0);
  });

  test('packages are installed at first, and again only when the lock file changed', async () => {
    expect((await run('chaos')).output).toContain('npm ci');
    expect((await run('chaos')).output).not.toContain('npm ci');
    writeFileSync(join(dir, 'clone/package-lock.json'), lock('1.0.1'));
    expect((await run('chaos')).output).toContain('npm ci');
  });

  test('a failed check fails the run without hiding the later ones', async () => {
    expect((await run('test')).code).toBe(0);
    env.FAILING = 'node_modules/eslint/bin/eslint.js';
    const { code, output } = await run('test');
    for (const later of ['oxfmt', 'tsc', 'vitest']) expect(output).toMatch(RegExp(`${later}[^]*Failed: lint\n`));
    expect(code).toBe(1);
  });

  test('arguments select tests and nothing else', async () => {
    const { output } = await run('test', 'lib/store');
    expect(output).toContain('vitest.mjs run lib/store');
    expect(output).not.toContain('eslint');
  });

  test('the unit tests need no control plane', async () => {
    for (const name of ['etcd', 'kube-apiserver', 'kube-controller-manager']) rmSync(join(dir, 'path', name));
    expect(await run('test:unit')).toEqual({
      code: 0,
      output: expect.stringContaining('vitest.mjs run --project unit'),
    });
  });

  test('a missing server stops the run with what to install, and a missing tool fails it at the end', async () => {
    rmSync(join(dir, 'path/helm'));
    expect(await run('test')).toEqual({ code: 1, output: expect.stringMatching(/vitest[^]*Failed: helm is missing/) });
    rmSync(join(dir, 'path/etcd'));
    expect(await run('test')).toEqual({ code: 2, output: expect.stringMatching(/Install it with: .*etcd.*\n$/) });
  });
});
