import { UserError } from '../base/errors.ts';
import { functionOf } from '../ownership/managers.ts';
import { expectList, expectOptions, expectText } from './expect.ts';
import { isChildrenFinalizer } from './finalizers.ts';
import type { TakeOver } from './manifest.ts';
import { isDnsLabel, isQualifiedName } from './names.ts';

const KUBERNETES_FINALIZERS = ['kubernetes', 'orphan', 'foregroundDeletion'];
/** The API server's limit. */
export const MANAGER_BYTES = 128;

export const isManagerName = (text: string): boolean =>
  text !== '' && Buffer.byteLength(text) <= MANAGER_BYTES && !/\p{C}/u.test(text);

export function checkFinalizer(value: unknown, what: string): string {
  return expectText(
    value,
    what,
    "a name of your own, such as 'example.com/cleanup'",
    (text) => isQualifiedName(text) && !KUBERNETES_FINALIZERS.includes(text) && !isChildrenFinalizer(text),
  );
}

/** Nothing if it takes nothing over, so that such a function keeps its revision. */
export function checkTakeOver(value: unknown, functionName: string): TakeOver | undefined {
  const given = expectOptions(value, 'takeOver', ['fieldManagers', 'finalizers']);
  const fieldManagers = expectList(given.fieldManagers ?? [], 'takeOver.fieldManagers', (each, what) => {
    const wanted = "a field manager, such as 'helm'. `kubectl get --show-managed-fields` shows them";
    const manager = expectText(each, what, wanted, (text) => isManagerName(text) && text === text.trim());
    const old = functionOf(manager);
    if (old === undefined || (old !== functionName && isDnsLabel(manager.slice(manager.indexOf('/') + 1))))
      return manager;
    throw new UserError(`${what} is "${manager}". To rename a function, give 'evenkeel/' and its earlier name.`);
  });
  const finalizers = expectList(given.finalizers ?? [], 'takeOver.finalizers', (each, what) =>
    typeof each === 'string' && isChildrenFinalizer(each) ? each : checkFinalizer(each, what),
  );
  if (fieldManagers.length + finalizers.length === 0) return undefined;
  return { ...(fieldManagers.length > 0 && { fieldManagers }), ...(finalizers.length > 0 && { finalizers }) };
}
