// The names under which functions and other tools write. They are stored in clusters, so none may change.

const PREFIX = 'evenkeel/';
const FINALIZER_PART = '/finalizer';

export const managerOf = (functionName: string): string => PREFIX + functionName;

/** The function that writes under this field manager, if it is one of Evenkeel's. */
export const functionOf = (manager: string): string | undefined =>
  manager.startsWith(PREFIX) ? manager.split('/')[1] : undefined;

/** Whether `manager` is `name`, or one of the further managers of the function that writes as `name`. */
export const isPartOf = (manager: string, name: string): boolean =>
  manager === name || (name.startsWith(PREFIX) && manager.startsWith(`${name}/`));

/** What follows the function's name in one of its further managers: `part` of `evenkeel/NAME/part`. */
export const partOf = (manager: string): string => manager.split('/').slice(2).join('/');

/** Adds the finalizers that need a record: one with a name of the function's own choice, and the children's. */
export const finalizerManagerOf = (functionName: string): string => managerOf(functionName) + FINALIZER_PART;
export const isFinalizerManager = (manager: string): boolean =>
  manager === finalizerManagerOf(functionOf(manager) ?? '');

/** Helm itself, or a controller that embeds it, such as `helm-controller`. */
export const isHelm = (manager: string): boolean => /^helm(-|$)/.test(manager);
