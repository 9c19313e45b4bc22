import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { get } from 'node:https';
import { createInterface } from 'node:readline';
import type { Cluster } from '../cluster.ts';
import { COLLECTIONS, pathOf } from './objects.ts';

export interface Version {
  /** Its resourceVersion. With one etcd, these put the versions of all kinds in one order. */
  at: number;
  uid: string;
  /** This is the object's removal, and `object` its last state. */
  gone: boolean;
  object: any;
}

/** Every version of every object, from watches of the test's own. */
export interface History {
  /** Oldest first, through all the objects that have had this path. */
  of(path: string): Version[];
  /** The object that has this path, as far as the watch has come. */
  now(path: string): any;
  stop(): void;
}

export async function recordHistory({ url, token, caFile }: Cluster): Promise<History> {
  const versions = new Map<string, Version[]>();
  const options = { ca: readFileSync(caFile), headers: { authorization: `Bearer ${token}` }, agent: false };
  let ended: string | undefined;
  const watches = COLLECTIONS.map(async (collection) => {
    const request = get(`${url}${collection}?watch=true&resourceVersion=0&timeoutSeconds=86400`, options);
    const [response] = (await once(request, 'response')) as [IncomingMessage];
    const end = (): void => void (ended = collection);
    createInterface(response.on('close', end))
      .on('error', end)
      .on('line', (line) => {
        const { type, object } = JSON.parse(line);
        if (object.kind === 'Status') return end();
        const { uid, resourceVersion } = object.metadata;
        const path = pathOf({ kind: object.kind, ...object.metadata });
        const version = { at: Number(resourceVersion), uid, gone: type === 'DELETED', object };
        versions.set(path, [...(versions.get(path) ?? []), version]);
      });
    return request;
  });
  const requests = await Promise.all(watches);

  function of(path: string): Version[] {
    if (ended) throw new Error(`The test's own watch of ${ended} has ended, so its history has a gap.`);
    return versions.get(path) ?? [];
  }
  return {
    of,
    now(path) {
      const last = of(path).at(-1);
      return last?.gone ? undefined : last?.object;
    },
    stop: () => requests.forEach((request) => request.destroy()),
  };
}
