import type { ClientConfig } from '../../lib/validation/schema.ts';

/** How the API server reaches the replicas that serve webhooks. */
export type WebhookAddress = { url: string } | { service: { namespace: string; name: string; port: number } };

/** The name that the API server expects in the certificate. */
export function hostOf(address: WebhookAddress): string {
  if ('url' in address) return new URL(address.url).hostname.replace(/^\[|\]$/g, '');
  return `${address.service.name}.${address.service.namespace}.svc`;
}

export function clientConfigOf(address: WebhookAddress, path: string, caBundle: string): ClientConfig {
  if ('url' in address) return { url: address.url + path, caBundle };
  return { service: { ...address.service, path }, caBundle };
}
