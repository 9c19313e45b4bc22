import { join } from 'node:path';
import { Linter } from 'eslint';
import { expect, test } from 'vitest';
import { oneWay } from '../../infra/lint-imports.js';

const root = join(import.meta.dirname, '../..');
const config = { files: ['**/*.ts'], plugins: { imports: { rules: { oneWay } } }, rules: { 'imports/oneWay': 2 } };
const lint = (file: string, target: string) =>
  new Linter({ cwd: root })
    .verify(`import '${target}';`, config as any, join(root, file))
    .map(({ message }) => message);

test.each([
  ['lib/base/clock.ts', '../kube/types.ts', 'lib/base may not import lib/kube'],
  ['services/runner/turn.ts', '../ingest/watcher.ts', 'services/runner may not import services/ingest'],
  ['lib/store/key-state.ts', './store.ts', 'closes a circle: lib/store/store.ts'],
  ['lib/new/thing.ts', '../base/clock.ts', 'lib/new is in no layer'],
])('the linter refuses %s an import of %s', (file, target, message) => {
  expect(lint(file, target)).toEqual([expect.stringContaining(message)]);
});

test('the linter lets an import go down', () => {
  expect(lint('services/runner/turn.ts', '../../lib/store/store.ts')).toEqual([]);
});
