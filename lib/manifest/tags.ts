import { digest } from '../base/json.ts';
import type { Metadata } from '../kube/types.ts';

/**
 * A tag is what a cached object can be found by: its name, an owner, a label or an index value.
 *
 * A view tag, `VIEW|NAMESPACE|TAG`, is a tag within one view, and within one namespace or all of them. A read records
 * the view tags that it depends on, and an event wakes the keys that recorded one of its object's. Both are stored, so
 * their text must not change.
 */

export const ALL_TAG = 'all';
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
  const tags = [ALL_TAG];
  for (const key in labels) tags.push(labelTag(key, labels[key]!));
  for (const { uid } of ownerReferences ?? []) tags.push(ownerTag(uid));
  return tags;
}

/** Whether a view tag of this tag can name a namespace. A name includes its namespace, and an owner's UID is unique. */
export function isPerNamespace(tag: string): boolean {
  return !tag.startsWith('name:') && !tag.startsWith('owner:');
}

export function viewTag(view: string, tag: string, namespace = ''): string {
  return `${view}|${isPerNamespace(tag) ? namespace : ''}|${tag}`;
}

export const isOwnerViewTag = (text: string): boolean => text.startsWith('||owner:', text.indexOf('|'));

/** What a list by label selector also depends on: any label edit among the objects with this tag. */
export function relabelViewTag(view: string, tag: string, namespace?: string): string {
  return `${viewTag(view, tag, namespace)}|labels`;
}

/** For people: `named prod/web`, `with label app=web in prod`. Nothing for a `relabelViewTag`: it is never alone. */
export function describeViewTag(text: string): string | undefined {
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
