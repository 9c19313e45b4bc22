import type { Program, Supplier } from './types.ts';

export function entryParts(
  os: string,
  cpu: string,
): {
  target: string;
  github(repository: string, tag: string): string;
  archive(base: string, name: string, options?: { sums?: string; bin?: string; ext?: string }): Supplier;
  kubernetes(name: string): Supplier;
  install(apt: string | undefined, brew: string): string;
};

export function catalogue(
  os: string,
  cpu: string,
): Record<'etcd' | 'kube-apiserver' | 'kube-controller-manager', Program>;
