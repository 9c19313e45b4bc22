// Versions as semver.org defines them.
import { BOOL, fail, func, instanceOf, method, ordering, STRING, type Overload } from '../overload.ts';
import { Opaque } from '../values.ts';

class Semver extends Opaque {
  readonly type = 'kubernetes.Semver';
  /** Major, minor and patch. */
  readonly numbers: bigint[];
  readonly prerelease: (bigint | string)[];

  constructor(numbers: bigint[], prerelease: (bigint | string)[]) {
    super();
    this.numbers = numbers;
    this.prerelease = prerelease;
  }
  equals(other: this): boolean {
    return compare(this, other) === 0;
  }
}

/** Part by part. A number comes before a word, and a list before a longer one that starts with it. */
function compareParts(a: (bigint | string)[], b: (bigint | string)[]): number {
  const at = a.findIndex((part, index) => part !== b[index]);
  const [left, right] = [a[at], b[at]];
  if (left === undefined || right === undefined) return a.length - b.length;
  return (typeof left === typeof right ? left < right : typeof left === 'bigint') ? -1 : 1;
}

function compare(a: Semver, b: Semver): number {
  const released = Number(a.prerelease.length === 0) - Number(b.prerelease.length === 0);
  return compareParts(a.numbers, b.numbers) || released || compareParts(a.prerelease, b.prerelease);
}

/** Drops a leading `v` and leading zeros, and fills in a missing minor and patch. */
function normalized(text: string): string {
  const [, numbers = '', rest] = /^v?([\d.]*)(.*)$/s.exec(text)!;
  const parts = numbers.split('.').map((part) => part.replace(/^0+(?=\d)/, ''));
  while (!rest && parts.length < 3) parts.push('0');
  return parts.join('.') + rest;
}

function parse(text: string, normalize = false): Semver | undefined {
  const match = /^(\d+\.\d+\.\d+)(?:-([\da-z.-]+))?(?:\+([\da-z.-]+))?$/i.exec(normalize ? normalized(text) : text);
  if (!match) return undefined;
  const [numbers = [], prerelease = [], build = []] = match.slice(1).map((part?: string) => part?.split('.'));
  if (build.includes('') || [...numbers, ...prerelease].some((part) => /^(0\d+)?$/.test(part))) return undefined;
  return new Semver(
    numbers.map(BigInt),
    prerelease.map((part) => (/^\d+$/.test(part) ? BigInt(part) : part)),
  );
}

const toSemver = (text: string, normalize?: boolean): Semver =>
  parse(text, normalize) ?? fail('the text is no version');
const SEMVER_TYPE = instanceOf(Semver);

export const SEMVER: Overload[] = [
  func('semver', [STRING], (text) => toSemver(text)),
  func('semver', [STRING, BOOL], (text, normalize) => toSemver(text, normalize)),
  func('isSemver', [STRING], (text) => parse(text) !== undefined),
  func('isSemver', [STRING, BOOL], (text, normalize) => parse(text, normalize) !== undefined),
  ...['major', 'minor', 'patch'].map((name, at) => method(name, [SEMVER_TYPE], ({ numbers }) => numbers[at]!)),
  ...ordering(SEMVER_TYPE, compare),
];
