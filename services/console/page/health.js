import { badge } from './dom.js';
import { plural, total } from './format.js';
import { noticeBadges } from './revisions.js';

export const LOOP_NAMES = { 'hot-loop': 'hot loop', fight: 'fight' };

export const stateOf = ({ state, synced }) => (state === 'live' && !synced ? 'syncing' : state);
export const toneOf = (source) =>
  source.optional ? 'quiet' : ({ live: 'good', syncing: 'busy', unassigned: 'warn' }[stateOf(source)] ?? 'bad');

/** The header's badge: the worst of what the trouble section lists. */
export function health({ problems, sources, functions }) {
  const failing = total(functions, (each) => each.failing.count);
  const looping = total(functions, (each) => each.looping.length);
  const paused = functions.filter((each) => each.paused).length;
  if (problems.length > 0) return badge('bad', 'Degraded');
  if (functions.length === 0) return badge('quiet', 'No functions');
  if (functions.some(({ runners }) => runners === 0)) return badge('warn', 'No runner');
  const [notice] = functions.flatMap(noticeBadges);
  if (notice) return notice;
  if (failing > 0) return badge('warn', `${plural(failing, 'key')} failing`);
  if (looping > 0) return badge('warn', `${plural(looping, 'key')} looping`);
  if (paused > 0) return badge('warn', `${plural(paused, 'function')} paused`);
  return sources.some((source) => !source.optional && stateOf(source) !== 'live')
    ? badge('busy', 'Syncing')
    : badge('good', 'Healthy');
}
