import { readFile } from 'node:fs/promises';
import { messageOf, UserError } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';
import { isApiError } from '../kube/api-error.ts';
import { documentsIn, itemsOf } from '../kube/object-files.ts';
import { resourceInternals } from '../sdk/brands.ts';
import type { Condition, ResourceName } from '../kinds/objects.ts';
import type { TestClient } from './client.ts';
import { Hopeless, poll } from './poll.ts';

/** An object, a YAML or JSON file of objects, or a `defineResource` result, which stands for its CRD. */
export type Seed = string | URL | ResourceName | (ResourceName & Record<string, unknown>);

type Whole = ResourceName & { metadata: { name: string } };

const ESTABLISH_MS = 30_000;
const FIRST = ['CustomResourceDefinition', 'Namespace'];

async function readObjects(file: string | URL): Promise<unknown[]> {
  try {
    const bytes = await readFile(String(file).startsWith('file:') ? new URL(file) : file);
    const objects = documentsIn(bytes);
    if (objects.length === 0) throw new Error('it holds none. Add one, or leave the file out.');
    return objects;
  } catch (error) {
    throw new UserError(`Cannot read the objects in ${String(file)}: ${messageOf(error)}`);
  }
}

/** The objects, with those that others need first. */
export async function readSeeds(seeds: readonly Seed[]): Promise<Whole[]> {
  const read = seeds.map(async (seed) =>
    typeof seed === 'string' || seed instanceof URL ? readObjects(seed) : [resourceInternals(seed)?.crd() ?? seed],
  );
  const objects = (await Promise.all(read))
    .flat()
    .flatMap(itemsOf)
    .map((object, index) => {
      if (isRecord(object) && object.apiVersion && object.kind && isRecord(object.metadata) && object.metadata.name) {
        return object as unknown as Whole;
      }
      throw new UserError(`Object ${index + 1} of \`objects\` is incomplete. Give apiVersion, kind and metadata.name.`);
    });
  return objects.sort((a, b) => Number(FIRST.includes(b.kind)) - Number(FIRST.includes(a.kind)));
}

/** Applies the objects, and gives back those whose kind is not installed. */
export async function applySeeds(client: TestClient, objects: Whole[]): Promise<Whole[]> {
  const left: Whole[] = [];
  for (const object of objects) {
    const { apiVersion, kind, metadata } = object;
    try {
      await client.apply({ apiVersion, kind }, object);
      if (kind === 'CustomResourceDefinition') await established(client, object);
    } catch (error) {
      if (isApiError(error) && error.reason === 'KindNotInstalled') left.push(object);
      else throw new UserError(`Cannot apply ${kind} ${metadata.name}: ${messageOf(error)}`);
    }
  }
  return left;
}

/** A kind is in discovery a moment after its CRD is established. */
async function established(client: TestClient, { apiVersion, kind, metadata }: Whole): Promise<void> {
  const served = async (): Promise<unknown> => {
    const crd = (await client.get({ apiVersion, kind }, metadata.name))!;
    const { spec, status } = crd as unknown as {
      spec: { group: string; names: { kind: string }; versions: { name: string; served: boolean }[] };
      status?: { conditions: Condition[] | null };
    };
    const refused = status?.conditions?.find((each) => each.type === 'NamesAccepted' && each.status === 'False');
    if (refused) throw new Hopeless(refused.message);
    const versions = spec.versions.filter((version) => version.served);
    return Promise.all(
      versions.map(({ name }) => client.list({ apiVersion: `${spec.group}/${name}`, kind: spec.names.kind })),
    );
  };
  await poll(served, 'it to be served', ESTABLISH_MS);
}
