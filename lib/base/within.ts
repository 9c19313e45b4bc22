import { systemClock, type Clock } from './clock.ts';

/** The promise's value, or nothing if it rejects or takes longer than `ms`. */
export function within<T>(ms: number, promise: Promise<T>, clock: Clock = systemClock): Promise<T | undefined> {
  return new Promise((resolve) => {
    const cancel = clock.after(ms, () => resolve(undefined));
    void promise.then(resolve, () => resolve(undefined)).finally(cancel);
  });
}
