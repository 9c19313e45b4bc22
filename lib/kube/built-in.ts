import * as kinds from '../kinds/generated/index.ts';
import { groupOf } from './paths.ts';
import type { ResourceRef } from './types.ts';

const GROUPS = new Set(Object.values(kinds).map(({ apiVersion }) => groupOf(apiVersion)));

/** Whether Kubernetes itself defines the kind. Any other comes from a CRD or an aggregated API, and can change shape. */
export function isBuiltIn({ apiVersion }: Pick<ResourceRef, 'apiVersion'>): boolean {
  return GROUPS.has(groupOf(apiVersion));
}

/** The built-in kind that has this plural. */
export function builtInKind(apiVersion: string, plural: string): string | undefined {
  return Object.values(kinds).find((each) => each.apiVersion === apiVersion && each.plural === plural)?.kind;
}
