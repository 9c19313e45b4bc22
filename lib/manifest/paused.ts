/** On a primary it stops that key, and on a ReconcileFunction all of the function's keys. */
export const PAUSED_ANNOTATION = 'evenkeel.dev/paused';

export function isPaused({ metadata }: { metadata: { annotations?: Record<string, string> } }): boolean {
  return metadata.annotations?.[PAUSED_ANNOTATION] === 'true';
}
