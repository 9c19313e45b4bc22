import { UserError } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';

/** A key, a position in a list, or null for `[*]`. */
export type Step = string | number | null;

const STEP =
  /(?<dot>\.?)(?:(?<bare>[\p{L}\p{N}_$/:@-]+)|(?<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'))|\[(?:(?<all>\*)|(?<index>\d+)|(?<inner>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'))\]/uy;

export function parsePath(path: string): Step[] {
  const steps: Step[] = [];
  let at = 0;
  do {
    STEP.lastIndex = at;
    const found = STEP.exec(path)?.groups;
    if (!found || (at > 0 && found.dot === '')) {
      throw new UserError(
        `${JSON.stringify(path)} is not a path (at character ${at + 1}). Write one such as spec.volumes[*].name, spec.ports[0] or metadata.labels["example.com/tier"].`,
      );
    }
    const quoted = found.quoted ?? found.inner;
    if (quoted !== undefined) steps.push(quoted.slice(1, -1).replace(/\\(.)/g, '$1'));
    else steps.push(found.bare ?? (found.all ? null : Number(found.index)));
    at = STEP.lastIndex;
  } while (at < path.length);
  return steps;
}

/** Gives every value at the path, in order. `[*]` takes the items of a list or the values of a map. */
export function compilePath(path: string): (object: unknown) => unknown[] {
  const steps = parsePath(path);
  function collect(value: unknown, from: number, found: unknown[]): unknown[] {
    for (let at = from; at < steps.length; at++) {
      const step = steps[at] as Step;
      if (step === null) {
        if (typeof value !== 'object' || value === null) return found;
        for (const item of Array.isArray(value) ? value : Object.values(value)) collect(item, at + 1, found);
        return found;
      }
      if (typeof step === 'number') value = Array.isArray(value) ? value[step] : undefined;
      else value = isRecord(value) && Object.hasOwn(value, step) ? value[step] : undefined;
    }
    if (value !== undefined) found.push(value);
    return found;
  }
  return (object) => collect(object, 0, []);
}
