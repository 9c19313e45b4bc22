import { defineFunction, defineResource, TerminalError, z } from 'evenkeel';

// Each trial has a group of its own, so that it starts with no cache in the API server.
const { GROUP } = process.env;
const padding = z.string();

const Gizmo = defineResource({
  apiVersion: `${GROUP}/v1`,
  kind: 'Gizmo',
  spec: z.object({ message: z.string(), padding }),
});
const Gadget = defineResource({
  apiVersion: `${GROUP}/v2`,
  kind: 'Gadget',
  spec: z.object({ text: z.string(), padding }),
  versions: {
    v1: {
      spec: z.object({ message: z.string(), padding }),
      up: ({ spec }) => ({ spec: { text: spec?.message, padding: spec?.padding } }),
      down: ({ spec }) => ({ spec: { message: spec?.text, padding: spec?.padding } }),
    },
  },
  storage: 'v1',
});

export default [
  defineFunction({
    name: 'gizmo',
    for: Gizmo,
    mutate(gizmo) {
      (gizmo.metadata.labels ??= {}).tier ??= 'free';
    },
    validate(gizmo) {
      if (gizmo.spec.message === 'forbidden') throw new TerminalError('that is forbidden');
    },
  }),
  // It brings the converter, and watches nothing that would fill the cache before the list does.
  defineFunction({ name: 'gadget', for: Gadget, admission: { operations: ['DELETE'] }, validate() {} }),
];
