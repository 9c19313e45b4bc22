import type { Declaration, Manifest } from '../../lib/manifest/manifest.ts';

/** The manifest under `-n`: declarations that name no namespaces of their own get this one. */
export function confine(manifest: Manifest, namespace: string | undefined): Manifest {
  if (namespace === undefined) return manifest;
  const within = (declaration: Declaration): Declaration =>
    declaration.namespaces || declaration.scope === 'Cluster'
      ? declaration
      : { ...declaration, namespaces: [namespace] };
  return { ...manifest, for: within(manifest.for), owns: manifest.owns.map(within), reads: manifest.reads.map(within) };
}
