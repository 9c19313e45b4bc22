// What `npm start`, `npm test` and most other scripts of package.json run. It starts on Node 20 with no
// node_modules, installs what is lacking, and does the work in child processes under the right Node.
/** @import { ProgramName } from './catalogue.js' */
import { spawn, spawnSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { constants } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { link } from '../../lib/control-plane/install/cache.js';
import { ensureProgram, MissingProgramError } from '../../lib/control-plane/install/install.js';
import { PROGRAMS, RECENT_ETCD } from './catalogue.js';
import { packagesAreCurrent } from './packages.js';

const root = fileURLToPath(new URL('../..', import.meta.url));
/** Links to exactly the chosen programs. It leads PATH, so a copy that was passed over cannot shadow them. */
const bin = join(root, '.cache', 'bin');
const env = { ...process.env, PATH: [bin, process.env.PATH].join(delimiter) };

/** @type {ProgramName[]} */
const CONTROL_PLANE = ['node', 'etcd', 'kube-apiserver', 'kubectl'];
/** @type {ProgramName[]} */
const SERVERS = [...CONTROL_PLANE, 'kube-controller-manager', 'redis-server', 'nats-server'];
/** @type {ProgramName[]} */
const FOR_A_FEW_TESTS = ['helm', 'docker-compose', 'prometheus', 'promtool', 'chromium-headless-shell'];

const VITEST = ['node_modules/vitest/vitest.mjs', 'run'];
const TSC = 'node_modules/@typescript/native/bin/tsc';
/** Each keeps one core busy. They run in turn beside the tests, which spend much of their time waiting. */
const STATIC_CHECKS = {
  lint: ['node_modules/eslint/bin/eslint.js', '--max-warnings', '0', '.'],
  formatting: ['node_modules/oxfmt/bin/oxfmt', '--check'],
  types: [TSC],
  'toolchain types': [TSC, '--project', 'infra/toolchain'],
};

/** @type {Record<string, { needs: ProgramName[], run(args: string[]): Promise<number> }>} */
const tasks = {
  start: { needs: CONTROL_PLANE, run: (args) => node(['infra/toolchain/demo.ts', ...args]) },
  test: { needs: SERVERS, run: test },
  'test:unit': {
    needs: ['node', 'redis-server', 'nats-server'],
    run: (args) => node([...VITEST, '--project', 'unit', '--project', 'commands', ...args]),
  },
  chaos: { needs: SERVERS, run: (args) => node(['test/chaos/main.ts', ...args]) },
  upgrade: { needs: SERVERS, run: (args) => node(['test/upgrade/main.ts', ...args]) },
  image: { needs: ['node', 'etcd', 'kube-apiserver'], run: (args) => node(['test/image/main.ts', ...args]) },
  'check:cluster': { needs: ['node', 'helm'], run: (args) => node(['test/cluster/main.ts', ...args]) },
  'check:observability': {
    needs: [...SERVERS, 'prometheus', 'jaeger-all-in-one', 'chromium-headless-shell'],
    run: () => node(['test/observability/main.ts']),
  },
  'check:compose': { needs: ['node', 'docker-compose'], run: (args) => node(['test/compose/main.ts', ...args]) },
  bench: {
    needs: SERVERS,
    run: async (args) => (await node(['infra/build.js'])) || node(['test/bench/main.ts', ...args]),
  },
};

/** @param {string[]} args */
async function test(args) {
  // Lacking one of these fails the run, but is no reason to withhold the results of all other tests.
  const missing = [];
  for (const name of FOR_A_FEW_TESTS) {
    try {
      await provide(name);
    } catch (error) {
      if (!(error instanceof MissingProgramError)) throw error;
      console.error(error.message);
      missing.push(`${name} is missing (see the top of this output)`);
    }
  }
  // Dozens of processes share the cores. Under Linux's batch policy, which they inherit, one that wakes does not push
  // another off its core, and the run takes less CPU. Where there is no `chrt`, this does nothing.
  spawnSync('chrt', ['--batch', '--pid', '0', String(process.pid)]);
  if (args.length > 0) return node([...VITEST, ...args]);

  const failed = [...(await Promise.all([check(STATIC_CHECKS), check({ tests: VITEST })])).flat(), ...missing];
  console.log(failed.length > 0 ? `Failed: ${failed.join(', ')}` : 'All checks passed');
  return failed.length > 0 ? 1 : 0;
}

/**
 * Runs these in turn, and gives the names of those that failed.
 * @param {Record<string, string[]>} commands
 */
async function check(commands) {
  const failed = [];
  for (const [name, args] of Object.entries(commands)) {
    console.log(`Checking ${name}`);
    if ((await node(args)) !== 0) failed.push(name);
  }
  return failed;
}

/** @param {ProgramName} name */
async function provide(name) {
  const path = (name === 'etcd' && (await recentEtcd())) || (await ensureProgram(name, PROGRAMS[name]));
  // Under another of these commands, the link is what was found.
  if (path !== join(bin, name)) await link(path, join(bin, name));
}

async function recentEtcd() {
  try {
    return await ensureProgram('etcd', RECENT_ETCD);
  } catch (error) {
    if (!(error instanceof MissingProgramError)) throw error;
    console.error(`${error.message}\nGoing on with an older etcd, which makes full lists slower.`);
  }
}

/** @param {string[]} args */
function node(args) {
  return execute(join(bin, 'node'), args);
}

let running = 0;

/**
 * Runs a command in the checkout and gives its exit code. After a signal, it waits for the command and then exits too.
 * @param {string} command
 * @param {string[]} args
 * @returns {Promise<number>}
 */
function execute(command, args) {
  const child = spawn(command, args, { cwd: root, env, stdio: 'inherit' });
  running++;
  const signals = /** @type {const} */ (['SIGINT', 'SIGTERM', 'SIGHUP']);
  let interrupted = false;
  const forward = (/** @type {NodeJS.Signals} */ signal) => {
    interrupted = true;
    // A terminal has already sent its Ctrl-C to the child, which may take a second one as "quit at once".
    if (signal !== 'SIGINT' || !process.stdin.isTTY) child.kill(signal);
  };
  for (const signal of signals) process.on(signal, forward);
  return new Promise((resolve, reject) => {
    child.once('error', reject).once('exit', (code, killedBy) => {
      const status = killedBy ? 128 + constants.signals[killedBy] : (code ?? 1);
      running--;
      // Nothing further may start, and the last command to end takes this process with it.
      if (interrupted) return running === 0 ? process.exit(status) : undefined;
      for (const signal of signals) process.off(signal, forward);
      resolve(status);
    });
  });
}

/** @param {string[]} argv */
async function main([name = '', ...args]) {
  const task = Object.hasOwn(tasks, name) && tasks[name];
  if (!task) {
    console.error(`Usage: node infra/toolchain/run.js ${Object.keys(tasks).join('|')} [ARGUMENTS]`);
    return 2;
  }
  mkdirSync(bin, { recursive: true });
  for (const program of task.needs) await provide(program);
  if (!packagesAreCurrent(root)) {
    console.error('Installing npm packages');
    // No dependency needs its install script, and the project's own is a build that nothing here runs from.
    const status = await execute('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund']);
    if (status !== 0) return status;
  }
  return task.run(args);
}

main(process.argv.slice(2)).then(
  (status) => void (process.exitCode = status),
  (error) => {
    if (!(error instanceof MissingProgramError)) throw error;
    console.error(error.message);
    process.exitCode = 2;
  },
);
