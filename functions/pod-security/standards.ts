// The Pod Security Standards, as of Kubernetes 1.34: https://kubernetes.io/docs/concepts/security/pod-security-standards/
import type { Admitted } from 'evenkeel';
import type { Pod } from 'evenkeel/kinds';

export const LEVELS = ['privileged', 'baseline', 'restricted'] as const;
export type Level = (typeof LEVELS)[number];

type Spec = NonNullable<Pod['spec']>;

const BASELINE_CAPABILITIES = [
  ...['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE'],
  ...['SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT'],
];
const SAFE_SYSCTLS = [
  'kernel.shm_rmid_forced',
  ...[
    ...['ip_local_port_range', 'ip_local_reserved_ports', 'ip_unprivileged_port_start', 'ping_group_range'],
    ...['tcp_fin_timeout', 'tcp_keepalive_intvl', 'tcp_keepalive_probes', 'tcp_keepalive_time'],
    ...['tcp_rmem', 'tcp_syncookies', 'tcp_wmem'],
  ].map((name) => `net.ipv4.${name}`),
];
const SELINUX_TYPES = ['container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t'];
const PROFILES = ['RuntimeDefault', 'Localhost'];
const RESTRICTED_VOLUMES = [
  ...['configMap', 'csi', 'downwardAPI', 'emptyDir', 'ephemeral', 'image', 'persistentVolumeClaim'],
  ...['projected', 'secret'],
];
const APPARMOR_ANNOTATION = 'container.apparmor.security.beta.kubernetes.io/';

function containersOf({ initContainers = [], containers, ephemeralContainers = [] }: Spec) {
  return [...initContainers, ...containers, ...ephemeralContainers].map((container) => {
    return { ...container, who: `container "${container.name}"`, security: container.securityContext ?? {} };
  });
}

/** The pod's own security context, and then each container's. */
const contextsOf = (spec: Spec) => [{ who: 'the pod', security: spec.securityContext ?? {} }, ...containersOf(spec)];

function* baseline(spec: Spec, annotations: Record<string, string>): Generator<string> {
  for (const field of ['hostNetwork', 'hostPID', 'hostIPC'] as const) {
    if (spec[field]) yield `the pod must not set ${field}`;
  }
  for (const { name, hostPath } of spec.volumes ?? []) if (hostPath) yield `volume "${name}" must not be a hostPath`;
  for (const { name } of spec.securityContext?.sysctls ?? []) {
    if (!SAFE_SYSCTLS.includes(name)) yield `the pod must not set the sysctl ${name}`;
  }
  for (const [key, profile] of Object.entries(annotations)) {
    if (key.startsWith(APPARMOR_ANNOTATION) && !/^(runtime\/default|localhost\/.*|)$/.test(profile)) {
      yield `the annotation ${key} must be runtime/default or localhost/…`;
    }
  }
  for (const { who, security } of contextsOf(spec)) {
    if (security.windowsOptions?.hostProcess) yield `${who} must not be a hostProcess`;
    for (const field of ['appArmorProfile', 'seccompProfile'] as const) {
      const type = security[field]?.type;
      if (type && !PROFILES.includes(type)) yield `${who} must not have the ${field} ${type}`;
    }
    const { type, user, role } = security.seLinuxOptions ?? {};
    if (type && !SELINUX_TYPES.includes(type)) yield `${who} must not have the SELinux type ${type}`;
    if (user || role) yield `${who} must not set an SELinux user or role`;
  }
  for (const { who, security, ports, lifecycle, ...probes } of containersOf(spec)) {
    if (security.privileged) yield `${who} must not be privileged`;
    if (security.procMount && security.procMount !== 'Default') yield `${who} must have the default procMount`;
    for (const added of security.capabilities?.add ?? []) {
      if (!BASELINE_CAPABILITIES.includes(added)) yield `${who} must not add the capability ${added}`;
    }
    if (ports?.some(({ hostPort }) => hostPort)) yield `${who} must not use a hostPort`;
    const { livenessProbe, readinessProbe, startupProbe } = probes;
    const actions = [livenessProbe, readinessProbe, startupProbe, lifecycle?.postStart, lifecycle?.preStop];
    if (actions.some((action) => action?.httpGet?.host || action?.tcpSocket?.host)) {
      yield `${who} must not name a host in a probe or a lifecycle hook`;
    }
  }
}

function* restricted(spec: Spec): Generator<string> {
  const pod = spec.securityContext ?? {};
  for (const { name, ...sources } of spec.volumes ?? []) {
    for (const type of Object.keys(sources)) {
      // The baseline has already named a hostPath.
      if (![...RESTRICTED_VOLUMES, 'hostPath'].includes(type)) yield `volume "${name}" must not be of type ${type}`;
    }
  }
  for (const { who, security } of contextsOf(spec)) if (security.runAsUser === 0) yield `${who} must not run as user 0`;
  if (pod.runAsNonRoot === false) yield 'the pod must not set runAsNonRoot: false';
  for (const { who, security } of containersOf(spec)) {
    if (!(security.runAsNonRoot ?? pod.runAsNonRoot)) yield `${who} must set runAsNonRoot: true`;
    if (spec.os?.name === 'windows') continue;
    if (security.allowPrivilegeEscalation !== false) yield `${who} must set allowPrivilegeEscalation: false`;
    if (!(security.seccompProfile ?? pod.seccompProfile)) yield `${who} must have a seccompProfile`;
    const { add = [], drop = [] } = security.capabilities ?? {};
    if (!drop.includes('ALL')) yield `${who} must drop ALL capabilities`;
    if (add.some((added) => added !== 'NET_BIND_SERVICE')) yield `${who} may add no capability but NET_BIND_SERVICE`;
  }
}

/** Each way in which the pod falls short of the level, in words. */
export function violations(level: Level, { spec, metadata }: Admitted<Pod>): string[] {
  if (level === 'privileged' || !spec) return [];
  return [...baseline(spec, metadata.annotations ?? {}), ...(level === 'restricted' ? restricted(spec) : [])];
}
