import type { ResourceRef } from '../../../lib/kube/types.ts';

interface Place {
  name: string;
  namespace?: string;
}

interface OfKind {
  apiVersions: Set<string>;
  places: Map<string, Place>;
  /** Creates whose name the server was to generate, and that have no answer. */
  unnamed: number;
}

/** Which objects a run has written. With them, a cache that is behind this run's writes can still answer a list. */
export class WrittenObjects {
  readonly #kinds = new Map<string, OfKind>();

  add(groupKind: string, { apiVersion }: ResourceRef, { name, namespace }: Place): void {
    const kind = this.#of(groupKind);
    kind.apiVersions.add(apiVersion);
    kind.places.set(`${namespace}/${name}`, { name, namespace });
  }

  /** For a create with `generateName`. Call the result once it is known what it made, if anything. */
  addUnnamed(groupKind: string): () => void {
    const kind = this.#of(groupKind);
    kind.unnamed++;
    return () => void kind.unnamed--;
  }

  /** Nothing if they cannot all be named in this version of the kind. */
  all(groupKind: string, { apiVersion }: ResourceRef): Place[] | undefined {
    const { apiVersions, places, unnamed } = this.#of(groupKind);
    return unnamed > 0 || [...apiVersions].some((each) => each !== apiVersion) ? undefined : [...places.values()];
  }

  #of(groupKind: string): OfKind {
    const kind = this.#kinds.get(groupKind) ?? { apiVersions: new Set(), places: new Map(), unnamed: 0 };
    this.#kinds.set(groupKind, kind);
    return kind;
  }
}
