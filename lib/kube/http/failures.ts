import { isRecord } from '../../base/json.ts';
import { ApiError, type ApiStatus } from '../api-error.ts';
import { parseJson } from '../credentials/document.ts';
import type { HttpResponse } from './types.ts';

const MAX_QUOTED_CHARS = 200;

const REASONS: Record<number, string> = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  406: 'NotAcceptable',
  409: 'Conflict',
  410: 'Gone',
  413: 'RequestEntityTooLarge',
  415: 'UnsupportedMediaType',
  422: 'Invalid',
  429: 'TooManyRequests',
  500: 'InternalError',
  502: 'BadGateway',
  503: 'ServiceUnavailable',
  504: 'Timeout',
};

/** A Status for a failure that the API server did not describe itself. */
export function failureStatus(code: number, reason: string, message: string): ApiStatus {
  return { kind: 'Status', apiVersion: 'v1', status: 'Failure', code, reason, message };
}

/** A call that got no usable answer. */
export function unanswered(reason: string, message: string, cause?: unknown): ApiError {
  return new ApiError(failureStatus(0, reason, message), { cause });
}

export function networkFailure(peer: string, error: Error): ApiError {
  // A name with several addresses fails with one error for each, and no message of its own.
  const first = error instanceof AggregateError ? ((error.errors[0] as Error | undefined) ?? error) : error;
  const { code = '' } = first as NodeJS.ErrnoException;
  const text = first.message.split(/[\n;]/)[0]?.slice(0, MAX_QUOTED_CHARS) || code;
  // A TLSError is retried, because a failed handshake sent nothing. A damaged TLS record is not one: it can come after
  // the server has acted.
  if (!/CERT|^ERR_(?:TLS|SSL)_|^UNABLE_TO_/.test(code) || /RECORD_MAC|DECRYPTION_FAILED/.test(code)) {
    return unanswered('NetworkError', `The connection to ${peer} failed: ${text}`, error);
  }
  const check = code === 'ERR_TLS_CERT_ALTNAME_INVALID' ? 'tls-server-name' : 'certificate-authority';
  return unanswered('TLSError', `TLS with ${peer} failed: ${text}. Check the kubeconfig's server and ${check}.`, error);
}

/** The error for an answer outside 2xx, whoever gave it: the API server, or a load balancer in front. */
export function refusal({ code, headers, text }: HttpResponse, now: number): ApiError {
  const options = { retryAfterMs: retryAfter(headers['retry-after'], now) };
  const body = parseJson(text);
  if (isRecord(body) && body.kind === 'Status') {
    return new ApiError({ ...body, code: typeof body.code === 'number' && body.code > 0 ? body.code : code }, options);
  }
  const reason = REASONS[code] ?? 'Unknown';
  const said = code >= 300 && code < 400 ? 'a redirect, which is never followed' : gist(text);
  return new ApiError(failureStatus(code, reason, `the server answered ${code}${said ? `: ${said}` : ''}`), options);
}

function gist(text: string): string {
  const start = text.slice(0, 4096);
  const words = (/<title>([^<]+)</i.exec(start)?.[1] ?? start.replace(/<[^<>]*>/g, ' '))
    .replace(/[\s\p{Cc}\ufffd]+/gu, ' ')
    .trim();
  return words.length > MAX_QUOTED_CHARS ? `${words.slice(0, MAX_QUOTED_CHARS)}…` : words;
}

function retryAfter(header: string | string[] | undefined, now: number): number | undefined {
  const value = (Array.isArray(header) ? header[0] : header)?.trim();
  if (!value) return undefined;
  const ms = Number.isNaN(Number(value)) ? Date.parse(value) - now : Number(value) * 1000;
  return Number.isFinite(ms) ? Math.max(0, ms) : undefined;
}
