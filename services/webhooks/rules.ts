// Which requests the API server sends to a function. What is left out here is admitted even while the platform is down.
import { functionRoleOf, GROUP, PLATFORM_ACCOUNT, platformRoleOf, PLURAL } from '../../lib/deployment/names.ts';
import { MIGRATE_MANAGER, NAMESPACE_LABEL, PLATFORM_USER, SYSTEM_NAMESPACES } from '../../lib/deployment/webhooks.ts';
import type { AdmissionHandler } from '../../lib/deployment/webhooks.ts';
import { isBuiltIn } from '../../lib/kube/built-in.ts';
import { groupOf } from '../../lib/kube/paths.ts';
import { kindOf } from '../../lib/manifest/bindings.ts';
import type { Manifest } from '../../lib/manifest/manifest.ts';
import { parseLabelSelector } from '../../lib/manifest/selector.ts';
import type { WebhookAddress } from './address.ts';
import type { SecretName } from './secret.ts';

const OPERATORS = { in: 'In', notin: 'NotIn', exists: 'Exists', absent: 'DoesNotExist' };

/** CEL: two maps are equal but for these keys. */
function sameBut(path: string, keys: string[]): string {
  const [now, old, free] = [`object${path}`, `oldObject${path}`, JSON.stringify(keys)];
  return `${now}.all(k, k in ${free} || k in ${old} && ${now}[k] == ${old}[k]) && ${old}.all(k, k in ${free} || k in ${now})`;
}

const finalizers = (of: string): string => `${of}.metadata.?finalizers.orValue([])`;
const [NOW, OLD] = [finalizers('object'), finalizers('oldObject')];
/** An update that only takes finalizers off, or in which `evenkeel migrate` stores an object again as it is. */
const HOUSEKEEPING = [
  "request.operation == 'UPDATE'",
  `(size(${NOW}) < size(${OLD}) || dyn(request.options).?fieldManager.orValue('') == '${MIGRATE_MANAGER}')`,
  `${NOW}.all(name, name in ${OLD})`,
  sameBut('', ['metadata']),
  sameBut('.metadata', ['finalizers', 'managedFields', 'resourceVersion', 'generation']),
].join(' && ');

/** CEL for the requests that the platform needs in order to start, to mend this function, and to rotate its keys. */
function platformRequests({ name, for: primary }: Manifest, secret: SecretName): string | undefined {
  const named = (...names: string[]): string => `request.?name.orValue('') in ${JSON.stringify(names)}`;
  switch (kindOf(primary)) {
    case 'CustomResourceDefinition.apiextensions.k8s.io':
      return `${named(`${PLURAL}.${GROUP}`)} || request.userInfo.username == '${PLATFORM_USER}'`;
    case 'ClusterRole.rbac.authorization.k8s.io':
    case 'ClusterRoleBinding.rbac.authorization.k8s.io':
      return named(PLATFORM_ACCOUNT, functionRoleOf(name), platformRoleOf(name));
    case 'Secret':
      return `${named(secret.name)} && request.namespace == '${secret.namespace}'`;
    default:
      return undefined;
  }
}

/** A function's entry in a webhook configuration, but for its `clientConfig`. */
export function webhookOf(
  manifest: Manifest,
  handler: AdmissionHandler,
  { plural, address, secret }: { plural: string; address: WebhookAddress; secret: SecretName },
): object {
  const { name, for: primary } = manifest;
  const { operations, subresources, failurePolicy, timeoutSeconds } = manifest.admission!;
  // Under `run`, the function's own Pods and Service are in a namespace of the user's.
  const home = 'service' in address && isBuiltIn(primary) ? [address.service.namespace] : [];
  const namespaces = primary.scope !== 'Cluster' && primary.namespaces;
  // The API server has no `>` or `<`. Those terms are checked here, with `where`.
  const labels = parseLabelSelector(primary.labelSelector ?? '').flatMap(({ key, operator, values }) =>
    operator === 'gt' || operator === 'lt' ? [] : { key, operator: OPERATORS[operator], values },
  );
  const platform = platformRequests(manifest, secret);
  return {
    name: `${handler}.${name}.${GROUP}`,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    matchPolicy: 'Equivalent',
    failurePolicy,
    timeoutSeconds,
    ...(handler === 'mutate' && { reinvocationPolicy: 'IfNeeded' }),
    rules: [
      {
        apiGroups: [groupOf(primary.apiVersion)],
        apiVersions: [primary.apiVersion.split('/').at(-1)],
        resources: [plural, ...subresources.map((each) => `${plural}/${each}`)],
        operations: operations.filter((each) => handler === 'validate' || each !== 'DELETE'),
      },
    ],
    namespaceSelector: {
      matchExpressions: [
        namespaces
          ? { key: NAMESPACE_LABEL, operator: 'In', values: namespaces }
          : { key: NAMESPACE_LABEL, operator: 'NotIn', values: [...new Set([...SYSTEM_NAMESPACES, ...home])] },
      ],
    },
    objectSelector: { matchExpressions: labels },
    matchConditions: [
      { name: 'not-housekeeping', expression: `!(${HOUSEKEEPING})` },
      ...(platform ? [{ name: 'not-the-platform', expression: `!(${platform})` }] : []),
    ],
  };
}
