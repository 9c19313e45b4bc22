/** What the API server says of a failure. */
export interface ApiStatus {
  kind?: string;
  apiVersion?: string;
  metadata?: Record<string, unknown>;
  status?: string;
  code?: number;
  reason?: string;
  message?: string;
  details?: {
    name?: string;
    group?: string;
    kind?: string;
    uid?: string;
    causes?: { reason?: string; message?: string; field?: string }[];
    retryAfterSeconds?: number;
  };
}

/** A call to the API server failed. The message is the server's own, where it gave one. */
export class ApiError extends Error {
  override name = 'ApiError';
  /** The HTTP status, or 0 when no answer came. */
  readonly code: number;
  /** Such as `NotFound` or `Conflict`. Empty when the server named none. */
  readonly reason: string;
  readonly details?: ApiStatus['details'];
  /** The server's whole Status, or one made up for an answer that was none. */
  readonly status: ApiStatus;
  /** How long the server asked to be left alone: the longer of `Retry-After` and `details.retryAfterSeconds`. */
  readonly retryAfterMs?: number;

  constructor(status: ApiStatus, options: { cause?: unknown; retryAfterMs?: number } = {}) {
    const code = typeof status.code === 'number' ? status.code : 0;
    super(
      status.message || status.reason || `the request failed with status ${code}`,
      options.cause === undefined ? undefined : { cause: options.cause },
    );
    this.code = code;
    this.reason = status.reason ?? '';
    this.details = status.details;
    this.status = status;
    const waits = [options.retryAfterMs, (status.details?.retryAfterSeconds ?? NaN) * 1000].filter(
      (ms): ms is number => ms !== undefined && Number.isFinite(ms) && ms >= 0,
    );
    if (waits.length > 0) this.retryAfterMs = Math.max(...waits);
  }
}

/** Goes by shape, since a bundled function holds its own copy of the class. */
export function isApiError(error: unknown, code?: number): error is ApiError {
  if (!(error instanceof Error) || error.name !== 'ApiError' || !('status' in error) || !('code' in error))
    return false;
  return code === undefined || error.code === code;
}

/** Whether the server, or the way to it, is at fault and not the request. Some bad requests draw a 500 too. */
export function isServerTrouble(error: unknown): boolean {
  if (!isApiError(error)) return false;
  if (error.code !== 500) return error.code === 0 || error.code === 429 || error.code > 500;
  return !/failed to create typed|failed to convert|invalid|cannot unmarshal|duplicate nodePort/i.test(error.message);
}

/** The server refuses a new object in a namespace that is being deleted as `Forbidden`, like a lack of rights. */
export function withNamespaceReason(error: ApiError): ApiError {
  const reason = 'NamespaceTerminating';
  const terminating = error.code === 403 && error.details?.causes?.some((cause) => cause.reason === reason);
  return terminating ? new ApiError({ ...error.status, reason }) : error;
}
