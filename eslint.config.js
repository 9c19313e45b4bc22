import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';
import { oneWay } from './infra/lint-imports.js';

const tests = ['**/*.test.ts', 'test/**'];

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
  {
    files: ['{lib,services}/**'],
    ignores: tests,
    plugins: { imports: { rules: { 'one-way': oneWay } } },
    rules: { 'imports/one-way': 'error' },
  },
  {
    files: ['functions/**'],
    ignores: tests,
    rules: {
      'no-restricted-imports': [
        'error',
        {
          patterns: [
            { regex: '\\.\\./(lib|services)/', message: "Functions import only the public package, 'evenkeel'." },
          ],
        },
      ],
    },
  },
);
