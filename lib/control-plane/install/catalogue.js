/** @import { Program, ProgramName, Source } from './types.ts' */
import { conda, debian, debianSystemWide } from './package-managers.js';
import { release } from './releases.js';

const NODE = '24.16.0';
const KUBERNETES = '1.34.3';
const ENVTEST = '1.34.1';
const ETCD = '3.6.5';
const NATS = '2.10.22';
const HELM = '3.19.0';
const COMPOSE = '2.39.4';
const PROMETHEUS = '3.5.0';

/**
 * Every program that Evenkeel's control plane or its own tests need, and where each can be had.
 * @param {string} os as `process.platform`
 * @param {string} cpu as `process.arch`
 * @returns {Record<ProgramName, Program>}
 */
export function catalogue(os, cpu) {
  const goCpu = cpu === 'x64' ? 'amd64' : cpu;
  const target = `${os}-${goCpu}`;
  const unameCpu = { x64: 'x86_64', arm64: 'aarch64' }[cpu] ?? cpu;

  /** @type {(repository: string, tag: string) => string} */
  const github = (repository, tag) => `https://github.com/${repository}/releases/download/${tag}`;

  /** An archive that holds one folder of its own name, beside a list of checksums. */
  const archive = (
    /** @type {string} */ base,
    /** @type {string} */ name,
    { sums = 'SHA256SUMS', bin = '', ext = 'tar.gz' } = {},
  ) => release({ id: name, url: `${base}/${name}.${ext}`, checksums: `${base}/${sums}`, bin: `${name}/${bin}` });

  /** @type {(name: string) => Source} */
  const kubernetes = (name) => {
    const url = `https://dl.k8s.io/release/v${KUBERNETES}/bin/${os}/${goCpu}/${name}`;
    return release({ id: `${name}-${KUBERNETES}-${target}`, url, checksums: `${url}.sha256`, saveAs: name });
  };

  // Kubernetes publishes its servers for Linux only; its envtest project builds the API server for macOS too.
  const envtestName = `envtest-v${ENVTEST}-${target}`;
  const envtestUrl = `${github('kubernetes-sigs/controller-tools', `envtest-v${ENVTEST}`)}/${envtestName}.tar.gz`;
  const envtest = release({
    id: envtestName,
    url: envtestUrl,
    checksums: `${envtestUrl}.sha512`,
    bin: 'controller-tools/envtest',
  });
  const kubernetesServer = conda('kubernetes-server=1.34');
  const serverAdvice = 'Install micromamba, or put the program on PATH or in the folder that KUBEBUILDER_ASSETS names.';

  const helmUrl = `https://get.helm.sh/helm-v${HELM}-${target}.tar.gz`;
  const composeUrl = `${github('docker/compose', `v${COMPOSE}`)}/docker-compose-${os}-${unameCpu}`;
  const prometheus = archive(github('prometheus/prometheus', `v${PROMETHEUS}`), `prometheus-${PROMETHEUS}.${target}`, {
    sums: 'sha256sums.txt',
  });

  /** @type {(apt: string | undefined, brew: string) => string} */
  const install = (apt, brew) => {
    if (os === 'darwin') return `Install it with: brew install ${brew}`;
    return apt
      ? `Install it with: sudo apt-get install ${apt} (or your system's equivalent)`
      : 'Install micromamba, or put the program on PATH.';
  };

  return {
    node: {
      oldest: '24.0',
      sources: [
        conda('nodejs=24'),
        archive(`https://nodejs.org/dist/v${NODE}`, `node-v${NODE}-${os}-${cpu}`, {
          sums: 'SHASUMS256.txt',
          bin: 'bin',
        }),
      ],
      advice: 'Install it from https://nodejs.org/en/download and put it on PATH.',
    },
    etcd: {
      oldest: '3.4',
      sources: [
        conda('etcd'),
        debian('etcd-server'),
        archive(github('etcd-io/etcd', `v${ETCD}`), `etcd-v${ETCD}-${target}`, {
          ext: os === 'linux' ? 'tar.gz' : 'zip',
        }),
      ],
      advice: install('etcd-server', 'etcd'),
    },
    'kube-apiserver': {
      oldest: '1.30',
      sources: [kubernetesServer, os === 'linux' ? kubernetes('kube-apiserver') : envtest],
      advice: serverAdvice,
    },
    'kube-controller-manager': {
      oldest: '1.30',
      sources: [kubernetesServer, ...(os === 'linux' ? [kubernetes('kube-controller-manager')] : [])],
      advice: serverAdvice,
    },
    kubectl: {
      oldest: '1.30',
      versionArgs: ['version', '--client'],
      sources: [conda('kubernetes-client=1.34'), kubernetes('kubectl')],
      advice: install(undefined, 'kubernetes-cli'),
    },
    'redis-server': {
      oldest: '7.0',
      // Redis's makers publish only its source.
      sources: [
        conda('redis-server=8'),
        debian('redis-server', 'redis-tools', 'libjemalloc2', 'liblzf1', 'libatomic1'),
      ],
      advice: install('redis-server', 'redis'),
    },
    'nats-server': {
      oldest: '2.9',
      sources: [
        debian('nats-server'),
        archive(github('nats-io/nats-server', `v${NATS}`), `nats-server-v${NATS}-${target}`),
      ],
      advice: install('nats-server', 'nats-server'),
    },
    helm: {
      oldest: '3.12',
      versionArgs: ['version', '--short'],
      sources: [
        conda('kubernetes-helm'),
        release({ id: `helm-${HELM}-${target}`, url: helmUrl, checksums: `${helmUrl}.sha256sum`, bin: target }),
      ],
      advice: install(undefined, 'helm'),
    },
    'docker-compose': {
      oldest: '2.0',
      versionArgs: ['version'],
      sources: [
        conda('docker-compose'),
        release({
          id: `docker-compose-${COMPOSE}-${target}`,
          url: composeUrl,
          checksums: `${composeUrl}.sha256`,
          saveAs: 'docker-compose',
        }),
      ],
      advice: install(undefined, 'docker-compose'),
    },
    prometheus: {
      oldest: '2.40',
      sources: [debian('prometheus'), prometheus],
      advice: install('prometheus', 'prometheus'),
    },
    promtool: {
      oldest: '2.40',
      // Debian 13 moved it to a package of its own.
      sources: [debian('prometheus'), debian('promtool'), prometheus],
      advice: install('prometheus', 'prometheus'),
    },
    chromium: {
      aliases: ['chromium-browser', 'google-chrome', '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome'],
      sources: [debianSystemWide('chromium')],
      advice: install('chromium', '--cask google-chrome'),
    },
  };
}
