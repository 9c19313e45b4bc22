import { request } from 'node:https';
import type { Cluster } from './cluster.ts';

const API = '/apis/admissionregistration.k8s.io/v1';

export const configurationPath = (handler: 'mutate' | 'validate', name: string): string =>
  `${API}/${handler === 'mutate' ? 'mutating' : 'validating'}webhookconfigurations/${name}.evenkeel.dev`;

/** The message with which a request was refused, or undefined if it was not. */
export const refusalOf = (sent: Promise<unknown>): Promise<string | undefined> =>
  sent.then(
    () => undefined,
    (error: Error) => error.message,
  );

/** Calls a webhook as the API server would, trusting only its `caBundle`. */
export function callWebhook(
  { url, caBundle }: { url: string; caBundle: string },
  body: string,
  headers: Record<string, string> = {},
): Promise<{ code: number; text: string }> {
  return new Promise((resolve, reject) => {
    const options = { method: 'POST', headers, ca: Buffer.from(caBundle, 'base64'), agent: false };
    const sent = request(url, options, async (response) => {
      resolve({ code: response.statusCode!, text: Buffer.concat(await response.toArray()).toString() });
    });
    sent.on('error', reject).end(body);
  });
}

/** The certificates that a `caBundle` trusts. */
export const authoritiesIn = (caBundle: string): string[] => atob(caBundle).match(/-----BEGIN[^]*?-----END/g) ?? [];

export async function clientConfigOf(cluster: Cluster, name: string): Promise<{ url: string; caBundle: string }> {
  return (await cluster.get(configurationPath('validate', name))).webhooks[0].clientConfig;
}
