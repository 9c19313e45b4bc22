// What the actors do, as plain data that a seed fixes. The timing is not fixed: that is the race.
import * as fc from 'fast-check';

/** A kind, and whether it is in the primary's namespace, in another or in none. */
export const PLACES = [
  ['ConfigMap', 'home'],
  ['ConfigMap', 'away'],
  ['Deployment', 'home'],
  ['Deployment', 'away'],
  ['ClusterRole', 'none'],
] as const;
/** Few, so that the actors meet. */
const SLOTS = 3;

const slot = fc.nat(SLOTS - 1);
const value = fc.constantFrom('x', 'x', 'y');
const content = fc.record({
  fields: fc.record({ a: value, b: value }, { requiredKeys: [], noNullPrototype: true }),
  replicas: fc.option(fc.integer({ min: 2, max: 4 }), { nil: undefined, freq: 2 }),
});
/** By slot: the child that is wanted there, or null. */
const spec = fc.array(fc.option(content, { freq: 4 }), { minLength: SLOTS, maxLength: SLOTS });
const policy = fc.constantFrom('Background', 'Foreground', 'Orphan');

const act = <Does extends string, Rest extends object>(
  weight: number,
  does: Does,
  rest: { [Key in keyof Rest]: fc.Arbitrary<Rest[Key]> },
) => ({ weight, arbitrary: fc.record<Rest>(rest).map((chosen) => ({ does, ...(chosen as Rest) })) });

const action = fc.oneof(
  act(7, 'edit-primary', { spec }),
  act(2, 'remake-primary', { policy, spec }),
  act(3, 'person-makes', { slot, content, replacing: fc.boolean() }),
  act(2, 'person-edits', { slot, field: fc.constantFrom('a', 'b', 'note') }),
  act(1, 'person-deletes', { slot }),
  act(2, 'person-consents', {}),
  act(2, 'old-controller-makes', { slot, content, replacing: fc.boolean(), withReference: fc.boolean() }),
  act(2, 'autoscaler-scales', {}),
  act(1, 'restore', { keeping: fc.constantFrom('links', 'managedFields'), primaryFirst: fc.boolean() }),
);

/** How far the function must have come with the latest spec before the next actor moves. */
const after = fc.constantFrom('nothing', 'nothing', 'began', 'ended', 'ended');

const scenario = fc.record({
  slots: fc.array(fc.record({ place: fc.nat(PLACES.length - 1), keep: fc.constantFrom(false, false, false, true) }), {
    minLength: SLOTS,
    maxLength: SLOTS,
  }),
  steps: fc.array(fc.record({ action, after }), { minLength: 10, maxLength: 16 }),
  lastSpec: spec,
  /** How it ends if the last spec wants a name that a person's object has. */
  wayOut: fc.constantFrom('spec-is-corrected', 'person-deletes', 'person-consents'),
  lastPolicy: policy,
});

type ValueOf<Arbitrary> = Arbitrary extends fc.Arbitrary<infer Value> ? Value : never;
export type Scenario = ValueOf<typeof scenario>;
export type Action = ValueOf<typeof action>;
export type Spec = ValueOf<typeof spec>;
export type Policy = ValueOf<typeof policy>;

export async function scenarioOf(seed: number): Promise<Scenario> {
  return (await fc.sample(scenario, { seed, numRuns: 1, unbiased: true }))[0]!;
}
