import { ApiError, defineFunction, defineResource, TerminalError, z, type Context, type ObjectOf } from 'evenkeel';
import { Deployment, Ingress, Service } from 'evenkeel/kinds';

const quantity = z.union([z.int(), z.string().regex(/^(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$/)]);
const quantities = z.record(z.string(), quantity).optional();

export const App = defineResource({
  apiVersion: 'examples.evenkeel.dev/v1',
  kind: 'App',
  spec: z.object({
    image: z.string().min(1),
    replicas: z.int32().min(0).default(1),
    port: z.int().min(1).max(65535).default(8080).describe('Where the container listens. The Service offers port 80.'),
    env: z.record(z.string(), z.string()).optional(),
    resources: z.object({ requests: quantities, limits: quantities }).optional(),
    ingress: z
      .object({ host: z.string().min(1), className: z.string().optional(), tlsSecret: z.string().optional() })
      .optional(),
  }),
  status: z.object({ replicas: z.int32(), readyReplicas: z.int32(), selector: z.string(), url: z.string() }),
  subresources: {
    scale: {
      specReplicasPath: '.spec.replicas',
      statusReplicasPath: '.status.replicas',
      labelSelectorPath: '.status.selector',
    },
  },
  additionalPrinterColumns: [
    { name: 'Ready', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
    { name: 'Replicas', type: 'integer', jsonPath: '.status.readyReplicas' },
    { name: 'URL', type: 'string', jsonPath: '.status.url' },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
  validations: [
    {
      rule: "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",
      message: 'the name must suit a Service: up to 63 lower-case letters, digits and dashes, starting with a letter',
    },
  ],
});

type App = ObjectOf<typeof App>;
type Ctx = Context<typeof App, typeof Deployment | typeof Service | typeof Ingress>;

const LABEL = 'examples.evenkeel.dev/app';

export default defineFunction({
  name: 'app',
  for: { resource: App, changed: ['generation'] },
  owns: [Deployment, Service, Ingress],
  async reconcile(app, ctx) {
    const { name, uid, deletionTimestamp } = app.metadata;
    const { ingress, replicas: wanted } = app.spec;
    if (deletionTimestamp) return;

    // `apply` would adopt an object that nobody controls, and it would then be deleted with the App.
    for (const kind of ingress ? [Deployment, Service, Ingress] : [Deployment, Service]) {
      const found = await ctx.get(kind, name);
      if (found && !found.metadata.ownerReferences?.some((owner) => owner.uid === uid)) {
        return report(app, ctx, 'NameTaken', `${kind.kind} ${name} exists and does not belong to this App`);
      }
    }

    const { metadata, status = {} } = await applyChildren(app, ctx).catch(async (error: unknown) => {
      if (!(error instanceof ApiError && error.reason === 'Invalid')) throw error;
      await ctx.setCondition({ type: 'Ready', status: false, reason: 'Invalid', message: error.message });
      throw new TerminalError(error.message);
    });
    const { replicas = 0, readyReplicas = 0, updatedReplicas = 0, availableReplicas = 0 } = status;
    const url = ingress ? `${ingress.tlsSecret ? 'https' : 'http'}://${ingress.host}` : null;
    await ctx.patchStatus({ replicas, readyReplicas, selector: `${LABEL}=${name}`, url });

    const current = status.observedGeneration === metadata.generation;
    const stalled = current && status.conditions?.find(({ reason }) => reason === 'ProgressDeadlineExceeded');
    if (stalled) return report(app, ctx, 'Stalled', stalled.message ?? 'The rollout makes no progress');
    const done = current && [replicas, updatedReplicas, availableReplicas].every((count) => count === wanted);
    await report(app, ctx, done ? 'Available' : 'Progressing', `${availableReplicas} of ${wanted} replicas available`);
  },
});

async function applyChildren(app: App, ctx: Ctx): Promise<Deployment> {
  const { name } = app.metadata;
  const { image, replicas, port, resources, ingress } = app.spec;
  const labels = { [LABEL]: name };
  const metadata = { name, labels };
  const env = app.spec.env && Object.entries(app.spec.env).map(([name, value]) => ({ name, value }));
  const container = { name: 'app', image, env, resources, ports: [{ name: 'http', containerPort: port }] };

  const deployment = await ctx.apply(Deployment, {
    metadata,
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: { containers: [{ ...container, readinessProbe: { tcpSocket: { port: 'http' } } }] },
      },
    },
  });
  await ctx.apply(Service, {
    metadata,
    spec: { selector: labels, ports: [{ name: 'http', port: 80, targetPort: 'http' }] },
  });
  if (ingress) {
    const { host, className, tlsSecret } = ingress;
    const backend = { service: { name, port: { name: 'http' } } };
    await ctx.apply(Ingress, {
      metadata,
      spec: {
        ingressClassName: className,
        tls: tlsSecret ? [{ hosts: [host], secretName: tlsSecret }] : undefined,
        rules: [{ host, http: { paths: [{ path: '/', pathType: 'Prefix', backend }] } }],
      },
    });
  }
  await ctx.prune();
  return deployment;
}

/** Sets the Ready condition, with an Event when its reason changes. */
async function report(app: App, ctx: Ctx, reason: string, message: string): Promise<void> {
  if (app.status?.conditions?.find(({ type }) => type === 'Ready')?.reason !== reason) {
    const type = reason === 'Available' || reason === 'Progressing' ? 'Normal' : 'Warning';
    await ctx.recordEvent({ type, reason, message });
  }
  await ctx.setCondition({ type: 'Ready', status: reason === 'Available', reason, message });
}
