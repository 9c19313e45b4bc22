// undici's retry interceptor goes by the method and the error. Whether a Kubernetes write may be repeated also depends
// on its patch type, its preconditions, and whether it was sent at all.
import { backoff } from '../../base/backoff.ts';
import { isRecord } from '../../base/json.ts';
import { ApiError } from '../api-error.ts';
import { parseJson } from '../credentials/document.ts';
import type { HttpRequest } from './types.ts';

const BACKOFF = { minMs: 100, maxMs: 5000 };
const BROKEN = new Set(['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET']);
/** These patches say what the result should be. A JSON patch lists steps, which a repeat would take again. */
const STATES_A_RESULT = /^application\/(merge|strategic-merge|apply)-patch\+/i;
/** Reviews and token requests are POSTs that store nothing. */
const STORES_NOTHING =
  /\/(apis\/auth(entic|oriz)ation\.k8s\.io\/[^?]+reviews|api\/v1\/namespaces\/[^/?]+\/serviceaccounts\/[^/?]+\/token)(\?|$)/;

/** Whether the request does no more when it is carried out twice. */
function safeToRepeat({ method, path, headers, body = '' }: HttpRequest): boolean {
  switch (method) {
    case 'POST':
      return STORES_NOTHING.test(path);
    case 'PATCH':
      return STATES_A_RESULT.test(String(headers['content-type']));
    case 'DELETE': {
      // By name alone, a repeat could delete an object that has been made again since.
      const options = parseJson(body);
      const preconditions = isRecord(options) && options.preconditions;
      return isRecord(preconditions) && Boolean(preconditions.uid || preconditions.resourceVersion);
    }
    default:
      return ['GET', 'HEAD', 'OPTIONS', 'PUT'].includes(method);
  }
}

/**
 * Every repeat must pass this. A gateway can forward a request and then fail with any status, with or without a
 * Retry-After, so only a 429 is taken to mean that nothing was done.
 */
export function mayRepeat(error: ApiError, outgoing: HttpRequest, sent: boolean): boolean {
  return !sent || error.code === 429 || safeToRepeat(outgoing);
}

/** How long to wait before trying again after the nth failure, or undefined if another try would not help. */
export function retryDelay(
  error: ApiError,
  { method }: HttpRequest,
  sent: boolean,
  failures: number,
): number | undefined {
  const waitMs = Math.max(backoff(failures, BACKOFF), error.retryAfterMs ?? 0);
  if (error.code === 429 || error.code === 503 || error.code === 504) return waitMs;
  // A pooled connection can be closed by the other side just as it is reused.
  const broken = error.code === 0 && BROKEN.has((error.cause as NodeJS.ErrnoException | undefined)?.code ?? '');
  return broken && (method === 'GET' || !sent) ? waitMs : undefined;
}

/** The error for a request that must not be repeated. Unless it was plainly refused, it says that it may have landed. */
export function notRepeated(error: ApiError, { method }: HttpRequest): ApiError {
  if (error.code >= 300 && error.code < 500) return error;
  const told = new ApiError(error.status, { cause: error.cause, retryAfterMs: error.retryAfterMs });
  told.message = `${error.message.replace(/\.$/, '')}. The ${method} may have landed, so it was not sent again. Look at what is there before you repeat it.`;
  return told;
}
