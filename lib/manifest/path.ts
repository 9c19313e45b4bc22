import { UserError } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';

/** A key, a position in a list, or null for `[*]`. */
export type PathSegment = string | number | null;

const SEGMENT =
  /(?<dot>\.?)(?:(?<bare>[\p{L}\p{N}_$/:@-]+)|(?<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'))|\[(?:(?<all>\*)|(?<index>\d+)|(?<inner>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'))\]/uy;

export function parsePath(path: string): PathSegment[] {
  const segments: PathSegment[] = [];
  let at = 0;
  do {
    SEGMENT.lastIndex = at;
    const found = SEGMENT.exec(path)?.groups;
    if (!found || (at > 0 && found.dot === '')) {
      throw new UserError(
        `${JSON.stringify(path)} is not a path (at character ${at + 1}). Write one such as spec.volumes[*].name, spec.ports[0] or metadata.labels["example.com/tier"].`,
      );
    }
    const quoted = found.quoted ?? found.inner;
    if (quoted !== undefined) segments.push(quoted.slice(1, -1).replace(/\\(.)/g, '$1'));
    else segments.push(found.bare ?? (found.all ? null : Number(found.index)));
    at = SEGMENT.lastIndex;
  } while (at < path.length);
  return segments;
}

/** Gives every value at the path, in order. `[*]` takes the items of a list or the values of a map. */
export function compilePath(path: string): (object: unknown) => unknown[] {
  const segments = parsePath(path);
  function collect(value: unknown, from: number, found: unknown[]): unknown[] {
    for (let at = from; at < segments.length; at++) {
      const segment = segments[at] as PathSegment;
      if (segment === null) {
        if (typeof value !== 'object' || value === null) return found;
        for (const item of Array.isArray(value) ? value : Object.values(value)) collect(item, at + 1, found);
        return found;
      }
      if (typeof segment === 'number') value = Array.isArray(value) ? value[segment] : undefined;
      else value = isRecord(value) && Object.hasOwn(value, segment) ? value[segment] : undefined;
    }
    if (value !== undefined) found.push(value);
    return found;
  }
  return (object) => collect(object, 0, []);
}
