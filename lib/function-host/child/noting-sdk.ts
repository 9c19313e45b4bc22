// What `evenkeel` means while a bundle is described: the SDK, with a `defineFunction` that notes where it was called.
// Errors name that place, and it tells a re-export from a second function of the same name.
import { defineFunction as define } from '../../sdk/index.ts';

export * from '../../sdk/index.ts';

export const callSites = new WeakMap<object, Error>();

export const defineFunction = new Proxy(define, {
  apply(target, self, args) {
    const definition = Reflect.apply(target, self, args) as object;
    callSites.set(definition, new Error());
    return definition;
  },
});
