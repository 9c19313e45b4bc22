/** What the functions write into a child and into status. The checker works it out again from the API server's objects. */

export interface Revision {
  number: number;
  /** The fields that its CRDs give a default, oldest first. Its code counts on the last one being there. */
  defaults: string[];
}

interface WithSpec {
  metadata: { uid: string };
  spec: Record<string, unknown>;
}

/** Copies whole specs, so that any default shows. A field that the revision counts on and lacks reads "undefined". */
export function answerOf(revision: Revision, item: WithSpec, named: WithSpec | undefined, members: WithSpec[]): string {
  const copy = ({ spec }: WithSpec): string => {
    const fields = new Set([...Object.keys(spec), ...revision.defaults.slice(-1)]);
    return [...fields]
      .sort()
      .map((field) => `${field}=${String(spec[field])}`)
      .join(' ');
  };
  return JSON.stringify([
    item.metadata.uid,
    revision.number,
    copy(item),
    named ? copy(named) : null,
    members.map(copy),
  ]);
}

/** The name of the one part that an Item has. Few names, so that one which was pruned comes back. */
export const partOf = ({ metadata, spec }: any): string => `${metadata.name}-part-${Math.floor(spec.value / 2) % 3}`;

/** The name of an Item's lasting child in the other namespace. */
export const copyOf = (item: string): string => `${item}-copy`;
