/** A function is being planned, and not run for real. */
export interface DryRun {
  /** Without it, the function's process can open no socket and start no other. */
  allowNetwork: boolean;
}

/** Ends the message of each attempt that was blocked. */
export const BLOCKED =
  'is blocked in a plan. Skip it when ctx.dryRun is true, or give --allow-network to let it happen';
