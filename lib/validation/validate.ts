import { isRecord, own } from '../base/json.ts';
import { keywordViolations } from './keywords.ts';
import { withGeneratedName } from './metadata.ts';
import { ruleViolations } from './rules.ts';
import { identity, rootSchema, versionOf } from './schema.ts';
import type { Crd, CrdVersion, JsonObject, Schema, Violation } from './schema.ts';

const REPLICAS: Schema = { type: 'integer', minimum: 0, maximum: 2 ** 31 - 1 };

/**
 * All that the CRD holds against an object, in the version that its `apiVersion` names. With `old`, transition rules
 * apply too. Both come from `asServed`. Unlike the server, this does not excuse a value for being unchanged.
 */
export function violationsOf(crd: Crd, served: JsonObject, old?: JsonObject): Violation[] {
  const version = versionOf(crd, served.apiVersion);
  const schema = rootSchema(version);
  const object = withGeneratedName(served);
  const found = [
    ...keywordViolations(object, schema),
    ...scaleViolations(object, version),
    ...ruleViolations(object, old && withGeneratedName(old), schema),
  ];
  // A schema may repeat a check that the server makes anyway.
  return [...new Map(found.map((each) => [identity([each.path, each.message]), each])).values()];
}

/** A rule may rely on a field's presence, type and format. Where those fail, that it cannot be evaluated is no news. */
export function withoutConsequences(violations: Violation[]): Violation[] {
  const causes = violations.filter(({ check }) => ['required', 'type', 'format'].includes(check));
  return violations.filter(
    ({ check, path }) => check !== 'evaluation' || !causes.some((cause) => path.every((s, at) => cause.path[at] === s)),
  );
}

function scaleViolations(object: JsonObject, { subresources }: CrdVersion): Violation[] {
  const { scale } = subresources ?? {};
  return (scale ? [scale.specReplicasPath, scale.statusReplicasPath] : []).flatMap((jsonPath) => {
    const path = jsonPath.split('.').slice(1);
    const value = path.reduce<unknown>((parent, key) => (isRecord(parent) ? own(parent, key) : undefined), object);
    return value === undefined ? [] : keywordViolations(value, REPLICAS, path);
  });
}
