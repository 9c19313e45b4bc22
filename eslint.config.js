import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

const stages = ['ingest', 'dispatch', 'runner', 'console'];
const tests = ['**/*.test.ts', 'test/**'];

const layer = (files, regex, message) => ({
  files,
  ignores: tests,
  rules: { 'no-restricted-imports': ['error', { patterns: [{ regex, message }] }] },
});

export default defineConfig(
  { ignores: ['dist', '.cache'] },
  js.configs.recommended,
  ts.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ['services/console/page/**'], languageOptions: { globals: globals.browser } },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }] } },
  {
    files: ['{lib,services,functions}/**/*.ts'],
    ignores: tests,
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/no-misused-promises': 'error',
      '@typescript-eslint/explicit-module-boundary-types': 'error',
    },
  },
  { files: tests, rules: { '@typescript-eslint/no-explicit-any': 'off' } },
  layer(['lib/**'], '/services/', 'lib/ is shared: it never imports services/.'),
  ...stages.map((stage) =>
    layer(
      [`services/${stage}/**`],
      `\\.\\./(services/)?(${[...stages.filter((other) => other !== stage), 'cli'].join('|')})/`,
      'A stage never imports another: services/cli wires them.',
    ),
  ),
  layer(['functions/**'], '\\.\\./(lib|services)/', "Functions import only the public package, 'evenkeel'."),
);
