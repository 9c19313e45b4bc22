import { badge, h, section } from './dom.js';
import { relative } from './format.js';
import { table } from './tables.js';

const SHOWN = 20;

/** The latest requests that admission turned down. It is absent while no function has `mutate` or `validate`. */
export function denialTable({ at, functions }) {
  if (!functions.some(({ admission }) => admission)) return undefined;
  const rows = functions
    .flatMap(({ name, admission }) => (admission?.denials ?? []).map((denial) => ({ name, ...denial })))
    .sort((a, b) => b.at - a.at)
    .slice(0, SHOWN)
    .map((denial) => [
      [denial.operation.toLowerCase(), ' ', h('code', {}, denial.key)],
      denial.name,
      denial.user,
      [denial.failed && [badge('warn', 'failed'), ' '], denial.message],
      relative(denial.at, at),
    ]);
  return section('Recent denials', '', table(['Request', 'Function', 'User', 'Reason', 'When'], rows, 'None.'));
}
