import type { BackoffRange } from '../../lib/base/backoff.ts';
import { PAGE_BOUNDS, type PageBounds } from '../../lib/base/page-size.ts';
import { MAX_LINE_BYTES } from './line-splitter.ts';

export interface WatchSettings extends PageBounds {
  backoff: BackoffRange;
  /** A watch asks the server to end it after 80–100% of this. Short, since that end is how a dead connection shows. */
  watchTimeoutMs: number;
  /** How long past its own timeout a request may stay silent. */
  silenceMarginMs: number;
  /** The server's own limit on one page. */
  listTimeoutMs: number;
  streamingListTimeoutMs: number;
  /** How long after the last initial event the end bookmark may come. */
  endBookmarkMs: number;
  /** A watch that ends sooner, with nothing new, has failed. */
  emptyWatchMs: number;
  /** A watch that stays open this long is healthy, even with nothing new. */
  healthyAfterMs: number;
  /** How long routine failures go on before they earn a warning. */
  warnAfterMs: number;
  kindPollMs: number;
  /** How long the API server is given to switch to a CRD's new schema. It usually takes milliseconds. */
  crdSwitchMs: number;
  /** For a page that cannot be asked for in smaller ones, as from a server that ignores `limit`. */
  maxPageBytes: number;
  maxLineBytes: number;
}

export const DEFAULT_SETTINGS: WatchSettings = {
  backoff: { minMs: 800, maxMs: 30_000 },
  watchTimeoutMs: 50_000,
  silenceMarginMs: 10_000,
  listTimeoutMs: 60_000,
  streamingListTimeoutMs: 120_000,
  endBookmarkMs: 10_000,
  emptyWatchMs: 1000,
  healthyAfterMs: 5000,
  warnAfterMs: 30_000,
  kindPollMs: 2000,
  crdSwitchMs: 1000,
  ...PAGE_BOUNDS,
  maxPageBytes: 256 * 1024 * 1024,
  maxLineBytes: MAX_LINE_BYTES,
};
