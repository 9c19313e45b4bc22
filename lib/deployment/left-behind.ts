// What a function's status remembers of its earlier revisions, for as long as objects of theirs may be left.
import { canonical } from '../base/json.ts';
import { kindOf } from '../kube/paths.ts';
import type { Manifest } from '../manifest/manifest.ts';
import { reachesAll } from './declared-objects.ts';
import type { LeftBehind, ReconcileFunction } from './format.ts';
import { droppedKinds } from './left-children.ts';
import { answersFor } from './left-finalizers.ts';

const LIMIT = 16;

/** The earlier revision's manifest, as far as the entry tells. `later` fills in what no search looks at. */
export function earlierManifest(left: LeftBehind, later: Manifest): Manifest {
  const { name, finalizer, takeOver, owns = [] } = left;
  return { ...later, name, for: left.for, finalizer, takeOver, owns, reconciles: undefined, standalone: undefined };
}

/** The manifests whose finalizers objects may still hold, besides the one that serves. */
export const earlierFinalizing = ({ status }: ReconcileFunction, later: Manifest): Manifest[] =>
  (status?.leftBehind ?? []).filter(({ children }) => !children).map((left) => earlierManifest(left, later));

function entriesOf({ name, for: primary, finalizer, takeOver, owns, reconciles }: Manifest): LeftBehind[] {
  if (reconciles === false) return [];
  const anywhere = owns.filter((each) => each.anywhere);
  return [
    { name, for: primary, finalizer, takeOver, owns: anywhere.length > 0 ? anywhere : undefined },
    ...owns.map((owned): LeftBehind => ({ name, for: primary, takeOver, owns: [owned], children: {} })),
  ];
}

/** What is left behind once `next` serves. The newest entries are last. */
export function leftBehindBy({ metadata, status }: ReconcileFunction, next: Manifest): LeftBehind[] | undefined {
  const serving = status?.serving?.manifest;
  const served = serving && !serving.standalone ? entriesOf(serving) : [];
  // The doubt about an entry dates from the spec that loses the right to look for its objects.
  const sees = (manifest: Manifest, { for: primary }: LeftBehind): boolean =>
    kindOf(manifest.for) === kindOf(primary) && reachesAll(manifest.for, primary);
  const now = (each: LeftBehind): LeftBehind => ({ ...each, generation: metadata.generation });
  const earlier = status?.leftBehind?.map((each) =>
    serving && sees(serving, each) && !sees(next, each) ? now(each) : each,
  );
  const all = [...(earlier ?? []), ...served.map(now)];
  const left = all.filter((each) => {
    const before = earlierManifest(each, next);
    return each.children ? droppedKinds(before, next).length > 0 : !answersFor(next, before);
  });
  const identity = ({ generation, children, ...rest }: LeftBehind): string => canonical([rest, !children]);
  const distinct = [...new Map(left.map((each) => [identity(each), each])).values()];
  return distinct.length > 0 ? distinct.slice(-LIMIT) : undefined;
}
