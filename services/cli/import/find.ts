// Finds CRDs, in files or in a cluster.
import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { messageOf, UserError } from '../../../lib/base/errors.ts';
import { isRecord } from '../../../lib/base/json.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import { CRD_GROUP, CRD_PLURAL, crdPath } from '../../../lib/kube/crd.ts';
import { objectsIn } from '../../../lib/kube/object-files.ts';
import type { KubeClient, KubeList } from '../../../lib/kube/types.ts';

export interface FoundCrd {
  crd: Record<string, unknown>;
  /** Where it is from, for messages. */
  place: string;
  /** It is in a folder that the user named, where not everything is meant. */
  incidental: boolean;
}

const DATA_FILE = /\.(ya?ml|json)$/i;
const PASSED_OVER = /^(\..*|node_modules)$/;
const KIND = 'CustomResourceDefinition';
const METADATA = { accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json' };

const isCrd = (object: unknown): object is Record<string, unknown> =>
  isRecord(object) && object.kind === KIND && String(object.apiVersion).startsWith(`${CRD_GROUP}/`);

async function* filesUnder(folder: string, seen: Set<string>): AsyncGenerator<string> {
  const real = await realpath(folder);
  if (seen.has(real)) return;
  seen.add(real);
  for (const name of (await readdir(folder)).sort().filter((each) => !PASSED_OVER.test(each))) {
    const path = join(folder, name);
    // Nothing for a dangling link.
    const info = await stat(path).catch(() => undefined);
    if (info?.isDirectory()) yield* filesUnder(path, seen);
    else if (info?.isFile() && DATA_FILE.test(name)) yield path;
  }
}

export async function crdsInFiles(paths: string[], warn: (message: string) => void): Promise<FoundCrd[]> {
  const found: FoundCrd[] = [];
  const add = (bytes: Buffer, place: string, incidental: boolean): void => {
    found.push(
      ...objectsIn(bytes)
        .filter(isCrd)
        .map((crd) => ({ crd, place, incidental })),
    );
  };
  for (const path of paths) {
    try {
      if (path === '-') add(await buffer(process.stdin), 'standard input', false);
      else if (!(await stat(path)).isDirectory()) add(await readFile(path), path, false);
      else {
        for await (const file of filesUnder(path, new Set())) {
          const bytes = await readFile(file);
          try {
            add(bytes, file, true);
          } catch (error) {
            if (bytes.includes(KIND))
              warn(`Left out ${file}: ${messageOf(error)}. If it is a template, render it first.`);
          }
        }
      }
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT') {
        throw new UserError(`Cannot read ${path === '-' ? 'standard input' : path}: ${messageOf(error)}.`);
      }
      const fix = /^https?:/.test(path) ? 'Download it first' : 'Name a YAML or JSON file of CRDs, or a folder of them';
      throw new UserError(`${path} does not exist. ${fix}.`);
    }
  }
  if (found.length > 0) return found;
  throw new UserError(
    `There is no ${KIND} in ${paths.join(', ')}. Name the files that install the kinds, or use --from-cluster GROUP.`,
  );
}

export async function crdsInCluster(client: KubeClient, group: string): Promise<FoundCrd[]> {
  try {
    const path = `/apis/${CRD_GROUP}/v1/${CRD_PLURAL}`;
    const { items } = await client.request<KubeList>({ method: 'GET', path, headers: METADATA });
    const names = Map.groupBy(
      (items ?? []).map(({ metadata }) => metadata.name),
      (name) => name.slice(name.indexOf('.') + 1),
    );
    if (!names.has(group)) {
      const others = names.size > 0 ? `It has ${[...names.keys()].sort().join(', ')}` : 'It has none at all';
      throw new UserError(
        `The cluster has no CRD of the group ${JSON.stringify(group)}. ${others}. Built-in kinds are in 'evenkeel/kinds'.`,
      );
    }
    const found: FoundCrd[] = [];
    for (const name of names.get(group)!) {
      const crd = await client.request<Record<string, unknown>>({ method: 'GET', path: crdPath(name) });
      found.push({ crd, place: 'the cluster', incidental: false });
    }
    return found;
  } catch (error) {
    if (!isApiError(error)) throw error;
    throw new UserError(`Cannot read the cluster's CRDs: ${error.message}. It takes get and list on ${CRD_PLURAL}.`);
  }
}
