import { createHmac } from 'node:crypto';

/** The headers with which a Standard Webhooks sender signs this body. */
export function standardHeaders(key: Buffer, body: string, at = Date.now()): Record<string, string> {
  const timestamp = `${Math.floor(at / 1000)}`;
  const signature = createHmac('sha256', key).update(`msg_1.${timestamp}.${body}`).digest('base64');
  return { 'webhook-id': 'msg_1', 'webhook-timestamp': timestamp, 'webhook-signature': `v1,${signature}` };
}

/** Where an instance serves its triggers, going by its log. */
export const triggersUrl = ({ logs }: { logs: readonly any[] }): string | undefined =>
  logs.find(({ msg }) => msg === 'listening for triggers')?.url;

/** Calls a trigger whose `verify` is 'bearer', and gives the status. */
export async function sendWithToken(
  url: string,
  token: string,
  body: unknown = {},
  signal?: AbortSignal,
): Promise<number> {
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify(body), signal });
  await response.text();
  return response.status;
}
