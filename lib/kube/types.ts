import type { OwnerReference } from '../kinds/objects.ts';
import type { AbortGroup } from './abort-group.ts';
import type { FieldSet, ManagedFields } from './field-set.ts';

export interface ResourceRef {
  apiVersion: string;
  kind: string;
}

export type { OwnerReference };

export interface Metadata {
  name: string;
  uid: string;
  resourceVersion: string;
  namespace?: string;
  generation?: number;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  [field: string]: unknown;
}

/** As the resourceVersion of an apply: a missing object is made, and one that exists draws a 409. `0` does not do that. */
export const ONLY_IF_ABSENT = '1';

/** Any stored object, as on the wire. */
export interface KubeObject extends ResourceRef {
  metadata: Metadata;
  [field: string]: unknown;
}

export interface KubeList {
  metadata: { resourceVersion: string; continue?: string };
  items: KubeObject[];
}

/** What discovery says of a kind. */
export interface ResourceInfo extends ResourceRef {
  plural: string;
  namespaced: boolean;
  /** Such as `status` and `scale`. */
  subresources: string[];
}

/**
 * Per field manager `evenkeel/…`, the `fieldsV1` of its last server-side apply to the object itself. It is empty if that
 * apply was to another version of the kind, whose fields prove nothing about this one's.
 */
export type AppliedFields = Record<string, FieldSet>;

/** An entry of `managedFields` for the object itself, without its fields. */
export interface Writer extends Pick<ManagedFields, 'manager' | 'operation'> {
  /** It set the object's link to its primary: the controller reference, or the mark. */
  link?: true;
  /** For the manager with which the platform records the finalizers that it has added. */
  finalizers?: string[];
}

/** An object with what the cache keeps of its `managedFields`. */
export interface Recorded {
  object: KubeObject;
  applied?: AppliedFields;
  /** Only for an object that has a link or such a finalizer. */
  writers?: Writer[];
}

/** Of a request that names none. */
export const DEFAULT_TIMEOUT_MS = 60_000;

export interface ApiRequest {
  method: string;
  /** From the server's root, already escaped. It may hold a query. */
  path: string;
  query?: Record<string, string | undefined>;
  /** Lower-case names. `accept` and `content-type` default to JSON. */
  headers?: Record<string, string>;
  /** A string is sent as it is, anything else as JSON. */
  body?: unknown;
  signal?: AbortSignal | AbortGroup;
  /** The deadline of the whole call, retries included. */
  timeoutMs?: number;
  /** How often 429, 503 and 504 are tried again, if that is safe. 0 leaves it to the caller. */
  retries?: number;
  /** Called just before each attempt goes out. If it throws, nothing is sent and the call rejects with that error. */
  beforeSend?: () => void;
  /** Takes Secrets' values out of the server's warnings, which are logged. */
  redactor?: { text(text: string): string };
  /** For a request through the server's proxy: which bodies outside 2xx are the other side's answer, and no failure. */
  isAnswer?: (text: string) => boolean;
  /** For `stream`: opens a WebSocket, and sends these messages. Each chunk of the answer is then one message. */
  webSocket?: { protocols: string[]; send(protocol: string): Uint8Array[] };
}

/** One pooled set of connections to one API server. Every failure is an `ApiError`, but for an abort's own reason. */
export interface KubeClient {
  readonly cluster: { server: string; context?: string; namespace: string };
  /** The parsed JSON answer, or its text when it is not JSON. */
  request<T = unknown>(request: ApiRequest): Promise<T>;
  /** The body of a 2xx answer, read on demand. One attempt, and no deadline but the signal. */
  stream(request: ApiRequest): Promise<AsyncIterable<Uint8Array>>;
  /** Cached discovery. A kind that is not served is a 404 `ApiError` with reason `KindNotInstalled`, and is not cached. */
  resolve(resource: ResourceRef, signal?: AbortSignal): Promise<ResourceInfo>;
  /** Drops what discovery said of a kind, after a 404 has put it in doubt. */
  forget(resource: ResourceRef): void;
  /** The same server with this bearer token as the only identity. `stale` is true after a 401. */
  withToken(token: (stale: boolean) => Promise<string>): KubeClient;
  close(): Promise<void>;
}
