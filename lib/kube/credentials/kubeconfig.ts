// Written by hand because importing @kubernetes/client-node's KubeConfig loads all of its generated API, which adds
// about 0.7 s of CPU and 75 MB to every start.
import { readFileSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { messageOf, UserError } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import { decodeText, parseDocument, textOf } from './document.ts';

/** A cluster, user or context, with the file that its relative paths start from. */
export interface KubeconfigEntry {
  name: string;
  file: string;
  fields: Record<string, unknown>;
}

export interface Kubeconfig {
  /** Where it was looked for, and which of those files exist. */
  searched: string[];
  files: string[];
  currentContext?: string;
  cluster: Map<string, KubeconfigEntry>;
  user: Map<string, KubeconfigEntry>;
  context: Map<string, KubeconfigEntry>;
}

/** Finds and merges files by kubectl's rules: the first file to define a name, or the current context, wins. */
export async function loadKubeconfig(explicit: string | undefined, env: NodeJS.ProcessEnv): Promise<Kubeconfig> {
  const searched = candidates(explicit, env);
  const config: Kubeconfig = { searched, files: [], cluster: new Map(), user: new Map(), context: new Map() };
  for (const file of searched) {
    try {
      const document = (await parseDocument(decodeText(readFileSync(file)))) ?? {};
      if (!isRecord(document)) throw new Error('it is not a mapping with clusters, users and contexts');
      const kind = textOf(document.kind) ?? 'Config';
      if (kind !== 'Config') throw new Error(`its kind is ${JSON.stringify(kind.slice(0, 63))}, not "Config"`);
      config.files.push(file);
      config.currentContext ??= textOf(document['current-context']);
      for (const section of ['cluster', 'user', 'context'] as const) {
        for (const entry of entries(document, section, file)) {
          if (!config[section].has(entry.name)) config[section].set(entry.name, entry);
        }
      }
    } catch (error) {
      const missing = (error as NodeJS.ErrnoException).code === 'ENOENT';
      if (missing && !explicit) continue;
      throw new UserError(
        missing
          ? `The kubeconfig ${file} does not exist. Check the path given to --kubeconfig.`
          : `Cannot read the kubeconfig ${file}: ${messageOf(error)}. Fix it, or name another with --kubeconfig.`,
      );
    }
  }
  return config;
}

function candidates(explicit: string | undefined, env: NodeJS.ProcessEnv): string[] {
  if (explicit) return [resolve(explicit)];
  if (env.KUBECONFIG) {
    const files = env.KUBECONFIG.split(delimiter).filter(Boolean);
    return [...new Set(files.map((file) => resolve(file)))];
  }
  const home = env.HOME || env.USERPROFILE;
  return home ? [join(home, '.kube', 'config')] : [];
}

function entries(document: Record<string, unknown>, section: string, file: string): KubeconfigEntry[] {
  const list = document[`${section}s`] ?? [];
  if (!Array.isArray(list)) throw new Error(`"${section}s" is not a list`);
  const names = new Set<string>();
  return (list as unknown[])
    .filter((item) => item !== null)
    .map((item, index) => {
      const fields = isRecord(item) ? (item[section] ?? {}) : undefined;
      if (!isRecord(item) || !isRecord(fields)) {
        throw new Error(`${section}s[${index}] is not a mapping with "name" and "${section}"`);
      }
      const name = textOf(item.name) ?? '';
      if (names.has(name)) throw new Error(`two ${section}s are named ${JSON.stringify(name)}`);
      names.add(name);
      return { name, file, fields };
    });
}
