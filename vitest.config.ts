import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';
import manifest from './package.json' with { type: 'json' };

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

/** Short files that take minutes. With no record of an earlier run, Vitest would start them last. */
const SLOW = /\/(chaos|shipping|packaging|init|types)\.test\.ts$/;

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const isSlow = ({ moduleId }: TestSpecification): number => Number(SLOW.test(moduleId));
    return (await super.sort(files)).toSorted((a, b) => isSlow(b) - isSlow(a));
  }
}

export default defineConfig({
  resolve: {
    // Functions import the package by name; under test that means its source, not a stale build.
    alias: Object.entries(manifest.exports).map(([subpath, targets]) => ({
      find: new RegExp(`^evenkeel${subpath.slice(1)}$`),
      replacement: here(targets['evenkeel-source']),
    })),
  },
  test: {
    include: ['{lib,services,functions,test}/**/*.test.ts'],
    // A scaffold's tests belong to the project that it becomes.
    exclude: ['**/node_modules/**', '**/{template,templates}/**'],
    // One more than a small machine has cores, since much of a test's time is spent waiting.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
    // Tests wait for conditions, so these limits only end a hang.
    testTimeout: 120_000,
    hookTimeout: 180_000,
    retry: 0,
    env: { NODE_COMPILE_CACHE: here('.cache/compile') },
  },
});
