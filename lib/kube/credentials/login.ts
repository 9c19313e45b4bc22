import type { Clock } from '../../base/clock.ts';
import type { Logger } from '../../base/log.ts';

/** What logging in gives, through an exec plugin or an OIDC provider. */
export interface IssuedCredential {
  token?: string;
  cert?: string;
  key?: string;
  expiresAt: number;
}

export interface LoginOptions {
  env: NodeJS.ProcessEnv;
  clock: Clock;
  log?: Logger;
  /** Aborts when the client closes. */
  signal: AbortSignal;
}
