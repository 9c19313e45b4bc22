// `npm start`: runs the Widget example under `evenkeel dev`, and shows a few Widgets converge.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { pause } from '../../lib/base/clock.ts';
import { messageOf } from '../../lib/base/errors.ts';
import { shellWord } from '../../lib/base/shell-word.ts';
import { ensurePrograms } from './programs.ts';
import { ifOrphaned } from '../../lib/control-plane/server-process.ts';

const MESSAGES = { hello: 'Hello, world', bonjour: 'Bonjour tout le monde', hola: 'Hola, mundo' };
const CONVERGE_LIMIT_MS = 120_000;

interface Item {
  kind: string;
  metadata: { name: string; generation?: number };
  status?: { observedGeneration?: number };
  data?: { message?: string };
}

interface Instance {
  kubeconfig: string;
  url: string;
}

const programs = await ensurePrograms(['kubectl']);
const stopping = new AbortController();
let introduced = false;

console.log('Starting a throwaway Kubernetes control plane, and the function in functions/widget');
// In its own process group it gets one signal from us, however many copies of a Ctrl-C the terminal and npm send.
const dev = spawn(process.execPath, ['services/cli/main.ts', 'dev', 'functions/widget', ...process.argv.slice(2)], {
  cwd: fileURLToPath(new URL('../..', import.meta.url)),
  detached: true,
  stdio: ['ignore', 'pipe', 'inherit'],
});
dev.once('exit', ifOrphaned('kill "$1"', String(dev.pid)));

function stop(): void {
  if (stopping.signal.aborted) return;
  stopping.abort();
  dev.kill('SIGTERM');
  console.log('\nStopping, and removing the control plane');
}

/** Resolves once `dev` is ready. Its warnings are passed on, and after the introduction all that it logs. */
function follow(): Promise<Instance> {
  let kubeconfig = '';
  return new Promise((resolve) => {
    createInterface({ input: dev.stdout }).on('line', (line) => {
      const { level = 'error', msg = line, time: _time, ...fields } = parseLogLine(line);
      if (introduced || !['trace', 'debug', 'info'].includes(String(level))) {
        const details = Object.entries(fields).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
        console.log([`[${level}]`, msg, ...details].join(' '));
      }
      if (msg === 'control plane is up') kubeconfig = String(fields.kubeconfig);
      if (msg === 'ready') resolve({ kubeconfig, url: String(fields.url) });
    });
  });
}

function parseLogLine(line: string): Record<string, unknown> {
  try {
    return line.startsWith('{') ? (JSON.parse(line) as Record<string, unknown>) : {};
  } catch {
    return {};
  }
}

function kubectl(kubeconfig: string, args: string[], input?: string): Promise<string> {
  const own = ['--kubeconfig', kubeconfig, '--cache-dir', join(dirname(kubeconfig), 'kubectl-cache')];
  return new Promise((resolve, reject) => {
    const child = execFile(programs.kubectl, [...own, ...args], { signal: stopping.signal }, (error, stdout) =>
      error ? reject(error) : resolve(stdout),
    );
    // A kubectl that exits without reading its input says why through its exit code.
    child.stdin?.on('error', () => {}).end(input);
  });
}

async function show({ kubeconfig, url }: Instance): Promise<void> {
  const items = Object.entries(MESSAGES).map(([name, message]) => ({
    apiVersion: 'example.com/v1',
    kind: 'Widget',
    metadata: { name },
    spec: { message },
  }));
  console.log(`\nCreating ${items.length} Widgets`);
  await kubectl(kubeconfig, ['create', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));

  const waiting = new Map(Object.entries(MESSAGES));
  const deadline = Date.now() + CONVERGE_LIMIT_MS;
  while (waiting.size > 0) {
    if (Date.now() > deadline) throw new Error(`These Widgets did not converge: ${[...waiting.keys()].join(', ')}`);
    await pause(100);
    const found = JSON.parse(await kubectl(kubeconfig, ['get', 'widgets,configmaps', '-o', 'json'])) as {
      items: Item[];
    };
    for (const [name, message] of waiting) {
      const named = (kind: string): Item | undefined =>
        found.items.find((item) => item.kind === kind && item.metadata.name === name);
      const widget = named('Widget');
      if (!widget || widget.status?.observedGeneration !== widget.metadata.generation) continue;
      if (named('ConfigMap')?.data?.message !== message) continue;
      console.log(`  Widget ${name} converged: its ConfigMap says "${message}"`);
      waiting.delete(name);
    }
  }

  const command = `${shellWord(programs.kubectl)} --kubeconfig ${shellWord(kubeconfig)}`;
  console.log(`
In another terminal, edit a Widget and see its ConfigMap follow:
  ${command} patch widget hello --type merge -p '{"spec":{"message":"Hello again"}}'
  ${command} get configmap hello -o yaml

The console is at ${url}
Edits to functions/widget are picked up as you save them.
Press Ctrl-C to stop.`);
  introduced = true;
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, stop);
follow()
  .then(show)
  .catch(async (error: unknown) => {
    // A Ctrl-C also ends kubectl, and that news can arrive before our own signal does.
    await pause(100);
    if (stopping.signal.aborted) return;
    console.error(messageOf(error));
    process.exitCode = 1;
    stop();
  });

const [code] = (await once(dev, 'close')) as [number | null];
// Stopped before it had a signal handler, `dev` has no exit code; that is still a clean stop.
process.exitCode ??= code ?? (stopping.signal.aborted ? 0 : 1);
stopping.abort();
