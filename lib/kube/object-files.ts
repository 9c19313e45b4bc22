import { isRecord } from '../base/json.ts';
import { decodeText } from './credentials/document.ts';
import { readYaml } from './yaml.ts';

/** A `List` stands for its items. Those of a list such as `ConfigMapList` may leave their kind to it. */
export function itemsOf(object: unknown): unknown[] {
  if (!isRecord(object) || typeof object.kind !== 'string' || !object.kind.endsWith('List')) return [object];
  // A custom resource may be named `AccessList`.
  if (!Array.isArray(object.items) && object.items !== null) return [object];
  const kind = object.kind.slice(0, -'List'.length);
  const items: unknown[] = object.items ?? [];
  return items.flatMap((item) =>
    itemsOf(kind && isRecord(item) ? { apiVersion: object.apiVersion, kind, ...item } : item),
  );
}

/** The documents of a YAML or JSON file, without the empty ones. An array stands for its items. */
export const documentsIn = (bytes: Buffer): unknown[] =>
  [...readYaml(decodeText(bytes))].flatMap((document) => document ?? []);

export const objectsIn = (bytes: Buffer): unknown[] => documentsIn(bytes).flatMap(itemsOf);
