import { defineFunction, TerminalError, type Admitted } from 'evenkeel';
import { Namespace, Pod } from 'evenkeel/kinds';
import { LEVELS, violations, type Level } from './standards.ts';

const LABEL = 'pod-security.evenkeel.dev';

/** A misspelt level must not turn the rules off, so it counts as the strictest. */
const levelOf = (label = 'privileged'): Level => LEVELS.find((level) => level === label) ?? 'restricted';

/** All that an update can change about what a pod runs. */
const runs = ({ spec }: Admitted<Pod>): string =>
  JSON.stringify(
    [spec?.initContainers, spec?.containers, spec?.ephemeralContainers].map((all) => all?.map(({ image }) => image)),
  );

export default defineFunction({
  name: 'pod-security',
  for: Pod,
  reads: [{ resource: Namespace, metadataOnly: true }],
  // `kubectl debug` adds a container through this subresource.
  admission: { subresources: ['ephemeralcontainers'] },

  async validate(pod, ctx) {
    // A pod from before its namespace had a level can still be labelled, resized and cleaned up.
    if (ctx.oldObject && runs(ctx.oldObject) === runs(pod)) return;
    // A namespace that was made a moment ago may not be in the cache yet.
    const name = pod.metadata.namespace!;
    const namespace = (await ctx.get(Namespace, name)) ?? (await ctx.get(Namespace, name, { live: true }));

    const complaint = (mode: 'enforce' | 'warn'): string | undefined => {
      const level = levelOf(namespace?.metadata.labels?.[`${LABEL}/${mode}`]);
      const found = violations(level, pod);
      return found.length > 0 ? `the pod does not meet the ${level} standard: ${found.join('; ')}` : undefined;
    };
    const denial = complaint('enforce');
    if (denial) throw new TerminalError(denial);
    const warning = complaint('warn');
    if (warning) ctx.warn(warning);
  },
});
