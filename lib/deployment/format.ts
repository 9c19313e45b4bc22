import { UserError } from '../base/errors.ts';
import type { KubeObject } from '../kube/types.ts';
import type { Manifest } from '../manifest/manifest.ts';

/** An object to be applied. */
export interface ObjectToApply {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; labels?: Record<string, string>; annotations?: Record<string, string> };
  [field: string]: unknown;
}

export interface BundleRef {
  format: number;
  /** `sha256:` and the hash of the code. */
  digest: string;
  /** The ConfigMaps that hold it, in order. */
  parts: string[];
}

export interface FunctionSpec {
  manifest: Manifest;
  bundle: BundleRef;
  env: { name: string; value: string }[];
  envFrom: { secretRef: { name: string } }[];
  memoryMb: number;
}

/** Reasons that will not pass by waiting. */
export const FAILURES = ['InvalidSpec', 'BundleInvalid', 'LoadFailed'] as const;

export type Reason =
  | (typeof FAILURES)[number]
  | 'Serving'
  | 'Starting'
  | 'BundleMissing'
  | 'SecretMissing'
  | 'AccountMissing'
  | 'Forbidden'
  | 'KindMissing'
  | 'RoleMissing'
  | 'WebhooksPending'
  | 'Unavailable'
  | 'Finalizing'
  | 'Removed';

export interface ReadyCondition {
  type: 'Ready';
  status: 'True' | 'False';
  reason: Reason;
  message: string;
  observedGeneration?: number;
  lastTransitionTime: string;
}

export interface FunctionStatus {
  observedGeneration?: number;
  observedRequest?: string;
  /** What runners are to run: it covers `serving` and the versions of its Secrets. Absent when they are to run nothing. */
  revision?: string;
  /** The last spec that loaded. Runners run this, never `spec` itself, so a broken one displaces nothing. */
  serving?: FunctionSpec;
  conditions?: ReadyCondition[];
}

export interface ReconcileFunction extends KubeObject {
  spec: FunctionSpec;
  status?: FunctionStatus;
}

/** Why a function does not serve, as its Ready condition says it. */
export class NotReady extends Error {
  readonly reason: Reason;

  constructor(reason: Reason, message: string) {
    super(message);
    this.reason = reason;
  }
}

export const isFailure = (reason: Reason): boolean => (FAILURES as readonly Reason[]).includes(reason);

export const readyOf = (fn: ReconcileFunction | undefined): ReadyCondition | undefined =>
  fn?.status?.conditions?.find(({ type }) => type === 'Ready');

/** The spec and, if there is one, the spec that serves. */
export const specsOf = ({ spec, status }: ReconcileFunction): FunctionSpec[] =>
  status?.serving ? [spec, status.serving] : [spec];

/** The revision that runners offer. A function that is being removed only finalizes, which makes it another. */
export const offeredRevision = ({ metadata, status }: ReconcileFunction): string | undefined =>
  status?.revision && `${status.revision}${metadata.deletionTimestamp ? '-retiring' : ''}`;

export const MEMORY_MB = { least: 32, byDefault: 256, most: 65_536 };

/** `what` says where the variable came from. The error never quotes its value. */
export function checkVariable(name: string, value: string, what: string): void {
  if (!/^[\w.-]+$/.test(name)) {
    throw new UserError(`${what} names a variable badly. Use letters, digits, "_", "-" and ".".`);
  }
  if (/^(EVENKEEL_|NODE_CHANNEL_|NODE_UNIQUE_ID$)/i.test(name)) {
    throw new UserError(`${what} sets ${name}, a name that belongs to the platform. Choose another.`);
  }
  if (value.includes('\0')) throw new UserError(`${what} gives ${name} a NUL byte. Encode the value, say as base64.`);
}
