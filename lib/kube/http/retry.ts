import { backoff } from '../../base/backoff.ts';
import type { ApiError } from '../api-error.ts';
import type { Outgoing } from './exchange.ts';

const BACKOFF = { minMs: 100, maxMs: 5000 };
const BROKEN = new Set(['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET']);

/** How long to wait before trying again after the nth failure, or undefined if the request must not be repeated. */
export function retryDelay(error: ApiError, { method, headers }: Outgoing, failures: number): number | undefined {
  const waitMs = Math.max(backoff(failures, BACKOFF), error.retryAfterMs ?? 0);
  if (error.code === 429 || error.code === 503) return waitMs;
  if (error.code === 504) {
    // The write may have landed. Repeating these two could create an object, or append an item, twice.
    const repeatable = method !== 'POST' && headers['content-type'] !== 'application/json-patch+json';
    return repeatable || error.retryAfterMs !== undefined ? waitMs : undefined;
  }
  // A pooled connection can be closed by the other side just as it is reused.
  const broken = error.code === 0 && BROKEN.has((error.cause as NodeJS.ErrnoException | undefined)?.code ?? '');
  return broken && method === 'GET' ? waitMs : undefined;
}
