export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export type Scope = 'Namespaced' | 'Cluster';

/** The metadata of an object that the API server has stored. */
export interface Metadata {
  name: string;
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
  namespace?: string;
  generateName?: string;
  generation?: number;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
}

export interface Condition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  reason?: string;
  message?: string;
  observedGeneration?: number;
  lastTransitionTime?: string;
}

/** Names a kind. `plural` and `scope` serve offline RBAC; a running platform asks the cluster. */
export interface ResourceName {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural?: string;
  readonly scope?: Scope;
}

/** A kind whose objects have the type `T`. */
export interface Resource<T extends { apiVersion: string; kind: string }> {
  readonly apiVersion: T['apiVersion'];
  readonly kind: T['kind'];
  readonly plural: string;
  readonly scope: Scope;
  /** Carries the type. It is never set. */
  readonly '~object'?: T;
}

/** An object of a kind that was given as plain `{ apiVersion, kind }`. */
export interface UntypedObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- with no schema, `unknown` would force a cast on every read
  [field: string]: any;
}

export interface MetadataOnly<R extends ResourceName> {
  apiVersion: R['apiVersion'];
  kind: R['kind'];
  metadata: Metadata;
}

/** The type of a resource's objects: `ObjectOf<typeof Widget>`. */
export type ObjectOf<R> = R extends unknown
  ? '~object' extends keyof R
    ? NonNullable<R['~object']>
    : UntypedObject
  : never;

/** What `apply` and `create` take: any part of a `T`. */
export type Desired<T> = unknown extends T
  ? T
  : T extends readonly (infer Item)[]
    ? readonly Desired<Item>[]
    : T extends object
      ? { [K in keyof T]?: Desired<T[K]> }
      : T;

/** A merge patch of a `T`: `null` clears a field, and a list is replaced whole. */
export type Patch<T> = unknown extends T
  ? T
  : T extends readonly (infer Item)[]
    ? readonly Desired<Item>[]
    : T extends object
      ? { [K in keyof T]?: Patch<T[K]> | null }
      : T;

/** A `T` in which any number may also be a BigInt, which is written exactly. */
export type OrBigInts<T> = T | WithBigInts<T>;

type WithBigInts<T> = unknown extends T
  ? T
  : T extends object
    ? { [K in keyof T]: WithBigInts<T[K]> }
    : number extends T
      ? T | bigint
      : T;
