import { badge, h, prose } from './dom.js';
import { relative } from './format.js';

/** By the reason of a notice: its tone and its badge. Any other reason says that the latest spec is not in service. */
const NOTICES = {
  CarefulStart: ['busy', 'careful start'],
  Paused: ['warn', 'new revision waits'],
  RolledBack: ['bad', 'rolled back'],
  RollbackBlocked: ['bad', 'rollback blocked'],
  Stranded: ['warn', 'stranded objects'],
  Finalizing: ['warn', 'being removed'],
};
const styleOf = (reason) => NOTICES[reason] ?? ['bad', 'not ready'];

export const noticeBadges = ({ rollout }) => (rollout?.notices ?? []).map(({ reason }) => badge(...styleOf(reason)));

export const rolloutBadges = ({ paused, degraded, rollout }) => [
  paused && badge('warn', 'paused'),
  degraded && badge('bad', 'degraded'),
  ...noticeBadges({ rollout }),
];

export function rolloutNotices({ name, paused, rollout }) {
  const notice = (tone, text) => h(`p.notice.${tone}`, {}, h('strong', {}, name), ': ', prose(text));
  return [
    ...(paused ? [notice('warn', `Paused. It runs no key until \`evenkeel resume ${name}\`.`)] : []),
    ...(rollout?.notices ?? []).map(({ reason, message }) => notice(styleOf(reason)[0], message)),
  ];
}

/** The revisions that a deployed function can go back to. */
export function revisionList({ revision: current, rollout }, now) {
  if (!rollout?.revisions.length) return undefined;
  return h(
    'ul.revisions',
    { 'aria-label': 'Revisions' },
    rollout.revisions.map(({ revision, readyAt }) =>
      h(
        'li',
        {},
        h('code', {}, revision),
        ` ${revision === current ? 'serves, ready' : 'was ready'} ${relative(Math.min(readyAt, now), now)}`,
      ),
    ),
  );
}
