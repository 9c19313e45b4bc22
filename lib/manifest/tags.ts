import { digest } from '../base/json.ts';
import type { Metadata } from '../kube/types.ts';

/**
 * A tag is what a cached object can be found by. A topic is a tag as a run depends on it: within one view, and within
 * one namespace or all of them.
 */

export const EVERY = 'all';
const LONGEST_VALUE = 100;

export const nameTag = (name: string): string => `name:${name}`;
export const ownerTag = (uid: string): string => `owner:${uid}`;
export const labelTag = (key: string, value: string): string => `label:${key}=${value}`;
export const isLabelTag = (tag: string): boolean => tag.startsWith('label:');

export function indexTag(view: string, index: string, value: unknown): string {
  const text = JSON.stringify(String(value));
  return `index:${view}:${JSON.stringify(index)}=${text.length > LONGEST_VALUE ? `#${digest(text)}` : text}`;
}

/** The tags that every view shares. The name needs none: it is the cache's key. */
export function commonTags({ labels, ownerReferences }: Metadata): string[] {
  const tags = [EVERY];
  for (const key in labels) tags.push(labelTag(key, labels[key]!));
  for (const { uid } of ownerReferences ?? []) tags.push(ownerTag(uid));
  return tags;
}

/** Names and owners are unique across namespaces, so their topics are never narrowed to one. */
export function narrows(tag: string): boolean {
  return !tag.startsWith('name:') && !tag.startsWith('owner:');
}

export function topic(view: string, tag: string, namespace = ''): string {
  return `${view}|${narrows(tag) ? namespace : ''}|${tag}`;
}

export const isOwnerTopic = (text: string): boolean => text.startsWith('||owner:', text.indexOf('|'));

/** What a list by label selector also depends on: any label edit among the objects with this tag. */
export function relabelTopic(view: string, tag: string, namespace?: string): string {
  return `${topic(view, tag, namespace)}|labels`;
}

/** For people: `named prod/web`, `with label app=web in prod`. Nothing for a topic that only seconds another. */
export function describeTopic(text: string): string | undefined {
  const [, namespace, tag = ''] = /^[^|]*\|([^|]*)\|(.*)$/s.exec(text) ?? [];
  if (tag.endsWith('|labels')) return undefined;
  const what = tag
    .replace(/^all$/, 'any')
    .replace(/^name:/, 'named ')
    .replace(/^owner:.*/, 'owned by it')
    .replace(/^label:/, 'with label ')
    .replace(/^index:[^:]*:/, 'with index ');
  return namespace ? `${what} in ${namespace}` : what;
}
