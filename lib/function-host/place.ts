import { isAbsolute, relative } from 'node:path';

/** A path, or `path:line:column`, as the user would type it: relative when it is under the working directory. */
export function shown(path: string): string {
  if (!isAbsolute(path)) return path;
  const near = relative('.', path);
  return near.startsWith('..') ? path : near;
}

export function sentence(text: string): string {
  return /[.?!]$/.test(text) ? text : `${text}.`;
}
