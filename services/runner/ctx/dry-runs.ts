import { isApiError, type ApiError } from '../../../lib/kube/api-error.ts';
import { resourcePath } from '../../../lib/kube/paths.ts';
import type { ApiRequest } from '../../../lib/kube/types.ts';
import type { Address } from '../address.ts';
import { CONTENT_TYPES } from '../consistency/write.ts';
import type { Call } from '../run.ts';

/** Only the API server knows a kind's rules, so it is asked by dry runs. Each gives the refusal, or nothing. */

/** A Service's node ports are allocated before it is validated, and a clash among them draws a 500. */
export const isInvalid = (error: unknown): error is ApiError =>
  isApiError(error) && (error.code === 422 || (error.code === 500 && error.message.includes('duplicate nodePort')));

async function dryRun({ run, traceparent }: Call, request: ApiRequest): Promise<ApiError | undefined> {
  try {
    await run.request({ ...request, query: { dryRun: 'All', fieldManager: run.manager } }, traceparent);
    return undefined;
  } catch (error) {
    if (isInvalid(error) || (isApiError(error) && [400, 403, 409].includes(error.code))) return error;
    throw error;
  }
}

export function refusalOfPatch(call: Call, address: Address, body: object): Promise<ApiError | undefined> {
  const headers = { 'content-type': CONTENT_TYPES.merge };
  return dryRun(call, { method: 'PATCH', path: resourcePath(address.info, address), headers, body });
}

/** The server notices that the name is taken only after it has found the object valid, so that is no refusal here. */
export async function refusalAsNew(
  call: Call,
  { info, namespace }: Address,
  object: Record<string, unknown>,
): Promise<ApiError | undefined> {
  const { resourceVersion, uid, ...metadata } = object.metadata as Record<string, unknown>;
  const request = { method: 'POST', path: resourcePath(info, { namespace }), body: { ...object, metadata } };
  const refusal = await dryRun(call, request);
  return refusal?.reason === 'AlreadyExists' ? undefined : refusal;
}

/** Whether it is about the object itself. A quota, a port or an address may be taken only by the one that is stored. */
export const isOwnFault = (refusal: ApiError | undefined): boolean =>
  refusal?.code === 422 && !refusal.details?.causes?.every(({ message }) => message?.includes('already allocated'));
