import type { ContenderName } from './contender.ts';
import { median, type Figures, type Target } from './scenario.ts';

/** Each contender's figures, a set for each round. */
export type Trials = Partial<Record<ContenderName, Figures[]>>;

export interface Verdict {
  contender: string;
  figure: string;
  against?: string;
  value: number;
  target: string;
  met: boolean;
}

/** A target gets no verdict if its peer did not run, or did not get as far as that figure. */
export function judge(targets: Target[], trials: Trials): Verdict[] {
  const medianOf = (name: ContenderName, figure: string): number => median(trials[name]!.map((each) => each[figure]!));
  return targets.flatMap(({ figure, against, atLeast, embedded, distributed }) => {
    const bounds = Object.entries({ embedded, distributed, redis: distributed }) as [ContenderName, number?][];
    return bounds.flatMap(([contender, bound]) => {
      if (bound === undefined || !trials[contender] || (against && !trials[against]?.every((each) => figure in each)))
        return [];
      const value = medianOf(contender, figure) / (against ? medianOf(against, figure) : 1);
      const met = atLeast ? value >= bound : value <= bound;
      return { contender, figure, against, value, target: `${atLeast ? '≥' : '≤'} ${bound}`, met };
    });
  });
}

const digits = (value: number): string =>
  (Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3))).toLocaleString('en');

/** A round that did not get as far as a figure, such as a latency past saturation, counts as the worst. */
const valuesOf = (rounds: Figures[], figure: string): number[] => rounds.map((each) => each[figure] ?? Infinity);

function spread(values: number[]): string {
  if (values.every((value) => value === Infinity)) return '–';
  const [middle, least, most] = [median(values), Math.min(...values), Math.max(...values)].map(digits);
  return least === most ? middle! : `${middle} (${least} to ${most})`;
}

function table(head: string[], rows: string[][]): string {
  const line = (cells: string[]): string => `| ${cells.join(' | ')} |\n`;
  return rows.length === 0 ? '' : `${line(head)}|${'---|'.repeat(head.length)}\n${rows.map(line).join('')}\n`;
}

export function markdown(title: string, trials: Trials, verdicts: Verdict[]): string {
  const columns = Object.values(trials);
  const figures = new Set(columns.flat().flatMap(Object.keys));
  const measured = [...figures].map((figure) => [figure, ...columns.map((rounds) => spread(valuesOf(rounds, figure)))]);
  const judged = verdicts.map(({ contender, figure, against, value, target, met }) => [
    against ? `${figure}, against ${against}` : figure,
    contender,
    digits(value) + (against ? '×' : ''),
    target,
    met ? 'met' : '**missed**',
  ]);
  return (
    `### ${title}\n\n` +
    table([`Median (range) of ${columns[0]!.length}`, ...Object.keys(trials)], measured) +
    table(['Measure', 'Mode', 'Result', 'Target', 'Verdict'], judged)
  );
}
