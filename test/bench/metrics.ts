import { sum } from './usage.ts';

/** The sum of a Prometheus family's series whose line matches every pattern. */
export function total(exposition: string, family: string, ...patterns: RegExp[]): number {
  const lines = exposition.match(new RegExp(`^${family}[{ ].*`, 'gm')) ?? [];
  const matching = lines.filter((line) => patterns.every((pattern) => pattern.test(line)));
  return sum(matching.map((line) => Number(line.slice(line.lastIndexOf(' ')))));
}
