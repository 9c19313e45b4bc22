/** @import { Program, Supplier } from './types.ts' */
import { conda, debian } from './package-managers.js';
import { release } from './releases.js';

const KUBERNETES = '1.34.3';
const ENVTEST = '1.34.1';
const ETCD = '3.6.5';

/**
 * What a catalogue's entries are made of, for one kind of machine.
 * @param {string} os as `process.platform`
 * @param {string} cpu as `process.arch`
 */
export function entryParts(os, cpu) {
  const goCpu = cpu === 'x64' ? 'amd64' : cpu;
  const target = `${os}-${goCpu}`;

  /** @type {(repository: string, tag: string) => string} */
  const github = (repository, tag) => `https://github.com/${repository}/releases/download/${tag}`;

  /** An archive that holds one folder of its own name, beside a list of checksums. */
  const archive = (
    /** @type {string} */ base,
    /** @type {string} */ name,
    { sums = 'SHA256SUMS', bin = '', ext = 'tar.gz' } = {},
  ) => release({ id: name, url: `${base}/${name}.${ext}`, checksums: `${base}/${sums}`, bin: `${name}/${bin}` });

  /** @type {(name: string) => Supplier} */
  const kubernetes = (name) => {
    const url = `https://dl.k8s.io/release/v${KUBERNETES}/bin/${os}/${goCpu}/${name}`;
    return release({ id: `${name}-${KUBERNETES}-${target}`, url, checksums: `${url}.sha256`, saveAs: name });
  };

  /** @type {(apt: string | undefined, brew: string) => string} */
  const install = (apt, brew) => {
    if (os === 'darwin') return `Install it with: brew install ${brew}`;
    return apt
      ? `Install it with: sudo apt-get install ${apt} (or your system's equivalent)`
      : 'Install micromamba, or put the program on PATH.';
  };

  return { target, github, archive, kubernetes, install };
}

/**
 * The control plane's programs, and where each can be had.
 * @param {string} os
 * @param {string} cpu
 * @returns {Record<'etcd' | 'kube-apiserver' | 'kube-controller-manager', Program>}
 */
export function catalogue(os, cpu) {
  const { target, github, archive, kubernetes, install } = entryParts(os, cpu);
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

  return {
    etcd: {
      oldest: '3.4',
      suppliers: [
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
      suppliers: [kubernetesServer, os === 'linux' ? kubernetes('kube-apiserver') : envtest],
      advice: serverAdvice,
    },
    'kube-controller-manager': {
      oldest: '1.30',
      suppliers: [kubernetesServer, ...(os === 'linux' ? [kubernetes('kube-controller-manager')] : [])],
      advice: serverAdvice,
    },
  };
}
