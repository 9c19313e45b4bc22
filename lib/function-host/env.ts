const PLATFORM_ONLY =
  /^(EVENKEEL_|KUBERNETES_|KUBECONFIG$|OTEL_EXPORTER_|OTEL_.*(HEADERS|CONFIG_FILE)$|NODE_CHANNEL_|NODE_UNIQUE_ID$)/i;

/** The user's own variables, without those that configure the platform or may hold its credentials. */
export function functionEnv(parentEnv: Record<string, string | undefined>): Record<string, string> {
  const kept = Object.entries(parentEnv).filter(
    (entry): entry is [string, string] => entry[1] !== undefined && !PLATFORM_ONLY.test(entry[0]),
  );
  return Object.fromEntries(kept);
}
