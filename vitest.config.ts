import { fileURLToPath } from 'node:url';
import { defineConfig, type TestUserConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';
import manifest from './package.json' with { type: 'json' };

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

/** Neither of these two groups needs a control plane. `npm run test:unit` runs them. */
const UNIT = [
  '{lib,services,functions}/**/*.test.ts',
  'test/{contract,manual,simulation,types}/**/*.test.ts',
  'test/chaos/checker.test.ts',
  'test/promises/{surface,released-store,released-store-2,migration}.test.ts',
];
const COMMANDS = ['test/e2e/{build,first-process,generate,import,toolchain}.test.ts'];
/** A scaffold's tests belong to the project that it becomes. */
const NEVER = ['**/node_modules/**', '**/{template,templates}/**'];
const ON_THE_BUILD = {
  globalSetup: ['test/support/build.ts', 'test/support/node-snapshot.ts'],
  setupFiles: 'test/support/after-file.ts',
  server: { deps: { external: [/\/\.cache\/build\//] } },
};

/** Functions import the package by name. Under test that means its source, not a stale `dist`. */
const SOURCES = Object.fromEntries(
  Object.entries(manifest.exports).map(([subpath, targets]) => [subpath.slice(1), targets['evenkeel-source']]),
);
/** The test kit starts the command that is beside it, and from the build that takes a third of the CPU. */
const BUILT_KIT = process.env.TEST_MAIN?.endsWith('.ts') ? {} : { '/testing': '.cache/build/lib/testing/index.js' };

const project = (name: string, test: TestUserConfig, files: Record<string, string> = {}) => ({
  extends: true as const,
  test: { name, ...test },
  resolve: {
    alias: Object.entries({ ...SOURCES, ...files }).map(([subpath, file]) => ({
      find: new RegExp(`^evenkeel${subpath}$`),
      replacement: here(file),
    })),
  },
});

/**
 * The slow files, in the order of their start. Left to itself, Vitest would start some of them last, and end with idle
 * cores. Those that mostly wait alternate with those that keep a core busy. Unit tests are among the first eight, since
 * later on a worker would give up its control plane for them.
 */
const SLOW = [
  ...['partial-failures', 'packaging', 'chaos/chaos', 'compose'],
  ...['simulation/simulation', 'contract/event-log', 'types/types', '../lib/function-host/host'],
  ...['webhooks-platform', 'console-health', 'chaos/shipping', 'distributed-outages', 'init', 'crd-changes'],
  ...['cloud-database', 'fault-pairs', 'examples-faults', 'distributed-servers', 'cluster-check'],
  ...['serverless-lifecycle', 'distributed-replicas', 'serverless-leftovers', 'serverless', 'distributed-restarts'],
  ...['outside', 'plan-examples', 'shipping', 'deep-objects', 'examples-cluster', 'bench/bench', 'cli', 'plan'],
  ...['ownership', 'console', 'helm', 'tracing', 'crd-check', 'testing', 'widget', 'ownership-property'],
].map((name) => here(`test/${name.includes('/') ? name : `e2e/${name}`}.test.ts`));

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const place = ({ moduleId }: TestSpecification): number =>
      SLOW.includes(moduleId) ? SLOW.indexOf(moduleId) : SLOW.length;
    return (await super.sort(files)).toSorted((a, b) => place(a) - place(b));
  }
}

export default defineConfig({
  test: {
    projects: [
      project('unit', { include: UNIT, exclude: NEVER }),
      project('commands', { include: COMMANDS, ...ON_THE_BUILD }),
      project(
        'cluster',
        { include: ['test/**/*.test.ts'], exclude: [...NEVER, ...UNIT, ...COMMANDS], ...ON_THE_BUILD },
        BUILT_KIT,
      ),
    ],
    // A worker keeps its modules, and its control plane, from one file to the next.
    isolate: false,
    // More than a small machine has cores, since a test spends most of its time waiting. Twice as many are slower.
    maxWorkers: 6,
    sequence: { sequencer: SlowFirst },
    // Tests wait for conditions, so these limits only end a hang.
    testTimeout: 300_000,
    hookTimeout: 300_000,
    retry: 0,
    env: { NODE_COMPILE_CACHE: here('.cache/compile') },
  },
});
