/** A mistake that the user can fix. Its message names the cause and the fix; the CLI prints it alone and exits 2. */
export class UserError extends Error {
  override name = 'UserError';
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
