import type { ApiRequest } from '../types.ts';

/** An `ApiRequest` as it goes on the wire. */
export interface HttpRequest {
  method: string;
  path: string;
  headers: Record<string, string | string[]>;
  body?: string;
  beforeSend?: () => void;
  /** Hand over a 2xx answer at its headers, with `chunks` in place of `text`. */
  streaming?: boolean;
  webSocket?: ApiRequest['webSocket'];
}

export interface HttpResponse {
  code: number;
  headers: Record<string, string | string[] | undefined>;
  text: string;
  chunks?: AsyncIterable<Uint8Array>;
}
