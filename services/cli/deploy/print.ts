import { stringify } from 'yaml';

export type Output = 'json' | 'yaml';

/** Resolves once it is written, however slow the reader. */
export function print(items: object[], output: Output): Promise<void> {
  // kubectl reads YAML 1.1, in which a bare `on` or `no` is a boolean.
  const options = { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 } as const;
  const text =
    output === 'json'
      ? `${JSON.stringify({ apiVersion: 'v1', kind: 'List', items }, null, 2)}\n`
      : items.map((item) => `---\n${stringify(item, options)}`).join('');
  return new Promise((resolve) => process.stdout.write(text, () => resolve()));
}
