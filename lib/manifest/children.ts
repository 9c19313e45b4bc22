// Where a function's declarations let it have children.
import { randomInt } from 'node:crypto';
import type { KubeObject, ResourceRef } from '../kube/types.ts';
import { canRefer, withLink, type Named } from '../ownership/links.ts';
import { reaches, type Declaration, type Manifest } from './manifest.ts';

/** As the API server makes a name of `generateName`. */
const GENERATED = { stem: 58, letters: 'bcdfghjklmnpqrstvwxz2456789', length: 5 };

const anywhereIn = ({ owns }: Manifest, { apiVersion, kind }: ResourceRef): Declaration[] =>
  owns.filter((each) => each.anywhere && each.apiVersion === apiVersion && each.kind === kind);

/** The one namespace that can hold children of this kind, if there is one. */
export function namespaceOfChildren(manifest: Manifest, kind: ResourceRef, primary: Named): string | undefined {
  return anywhereIn(manifest, kind).length > 0 ? undefined : primary.metadata.namespace;
}

/** The body as the primary's child. It throws for a child that could not be found again, and so would be left behind. */
export function childBody<Body extends Named>(
  manifest: Manifest,
  primary: KubeObject,
  body: Body,
  keep: boolean,
): Body {
  if (canRefer(primary, body.metadata)) return withLink(primary, body, keep);
  const { namespace, generateName, name = generatedFrom(String(generateName)) } = body.metadata;
  const declared = anywhereIn(manifest, body);
  const problem = `${body.kind} ${namespace ? `${namespace}/` : ''}${name} cannot be owned by ${primary.kind} ${primary.metadata.namespace}/${primary.metadata.name}`;
  if (declared.length === 0) {
    throw new Error(
      `${problem}: Kubernetes keeps a child in its owner's namespace. Declare \`owns: [{ resource: ${body.kind}, anywhere: true }]\`, or give { owner: false } if it is no child.`,
    );
  }
  if (!declared.some((each) => reaches(each, namespace))) {
    throw new Error(
      `${problem}: ${body.kind} is not declared for the namespace "${namespace}". Add it to the declaration's \`namespaces\`. Under -n, a declaration with none has only that namespace.`,
    );
  }
  // A mark names its object, so the name cannot be left to the server.
  return withLink(primary, { ...body, metadata: { ...body.metadata, name } }, keep);
}

function generatedFrom(stem: string): string {
  const { letters, length } = GENERATED;
  return stem.slice(0, GENERATED.stem) + Array.from({ length }, () => letters[randomInt(letters.length)]).join('');
}
