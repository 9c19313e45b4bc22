import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { UserError } from '../base/errors.ts';

/** The path of each named program. */
export async function ensurePrograms<Name extends string>(
  names: readonly Name[],
  _options: { progress?: (message: string) => void } = {},
): Promise<Record<Name, string>> {
  const folders = (process.env.PATH ?? '').split(delimiter);
  const entries = names.map((name) => {
    const path = folders.map((folder) => join(folder, name)).find(existsSync);
    if (!path) throw new UserError(`${name} is not on PATH. Install it and try again.`);
    return [name, path];
  });
  return Object.fromEntries(entries) as Record<Name, string>;
}
