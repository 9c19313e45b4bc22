/** @import { Program } from '../../lib/control-plane/install/types.ts' */
import { catalogue as controlPlane, entryParts } from '../../lib/control-plane/install/catalogue.js';
import { conda, debian, debianSuite, debianSystemWide } from '../../lib/control-plane/install/package-managers.js';
import { release } from '../../lib/control-plane/install/releases.js';

const NODE = '24.16.0';
const NATS = '2.10.22';
const HELM = '4.2.0';
const COMPOSE = '2.39.4';
const PROMETHEUS = '3.5.0';

const { platform: os, arch: cpu } = process;
const { target, github, archive, kubernetes, install } = entryParts(os, cpu);
const unameCpu = cpu === 'x64' ? 'x86_64' : cpu === 'arm64' ? 'aarch64' : cpu;
const helmUrl = `https://get.helm.sh/helm-v${HELM}-${target}.tar.gz`;
const composeUrl = `${github('docker/compose', `v${COMPOSE}`)}/docker-compose-${os}-${unameCpu}`;
const prometheus = archive(github('prometheus/prometheus', `v${PROMETHEUS}`), `prometheus-${PROMETHEUS}.${target}`, {
  sums: 'sha256sums.txt',
});

/**
 * Every program that a contributor needs, and where each can be had.
 * @satisfies {Record<string, Program>}
 */
export const PROGRAMS = {
  ...controlPlane(os, cpu),
  node: {
    oldest: '24.0',
    suppliers: [
      conda('nodejs=24'),
      archive(`https://nodejs.org/dist/v${NODE}`, `node-v${NODE}-${os}-${cpu}`, {
        sums: 'SHASUMS256.txt',
        bin: 'bin',
      }),
    ],
    advice: 'Install it from https://nodejs.org/en/download and put it on PATH.',
  },
  kubectl: {
    oldest: '1.30',
    versionArgs: ['version', '--client'],
    suppliers: [conda('kubernetes-client=1.34'), kubernetes('kubectl')],
    advice: install(undefined, 'kubernetes-cli'),
  },
  'redis-server': {
    oldest: '7.0',
    // Redis's makers publish only its source.
    suppliers: [
      conda('redis-server=8'),
      debian('redis-server', 'redis-tools', 'libjemalloc2', 'liblzf1', 'libatomic1'),
    ],
    advice: install('redis-server', 'redis'),
  },
  'nats-server': {
    oldest: '2.9',
    suppliers: [
      debian('nats-server'),
      archive(github('nats-io/nats-server', `v${NATS}`), `nats-server-v${NATS}-${target}`),
    ],
    advice: install('nats-server', 'nats-server'),
  },
  helm: {
    // An older one does not wait for custom resources.
    oldest: '4.0',
    versionArgs: ['version', '--short'],
    suppliers: [
      conda('kubernetes-helm'),
      release({ id: `helm-${HELM}-${target}`, url: helmUrl, checksums: `${helmUrl}.sha256sum`, bin: target }),
    ],
    advice: install(undefined, 'helm'),
  },
  'docker-compose': {
    oldest: '2.0',
    versionArgs: ['version'],
    suppliers: [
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
    suppliers: [debian('prometheus'), prometheus],
    advice: install('prometheus', 'prometheus'),
  },
  promtool: {
    oldest: '2.40',
    // Debian 13 moved it to a package of its own.
    suppliers: [debian('prometheus'), debian('promtool'), prometheus],
    advice: install('prometheus', 'prometheus'),
  },
  // Jaeger 2 is another program, with other flags.
  'jaeger-all-in-one': {
    versionArgs: ['version'],
    suppliers: [conda('jaeger-all-in-one=1.31')],
    advice: 'Install Jaeger 1.31 from https://www.jaegertracing.io/download and put it on PATH.',
  },
  // Chromium without the browser's own windows and services. Any whole browser does too, with more CPU.
  'chromium-headless-shell': {
    aliases: [
      'chromium',
      'chromium-browser',
      'google-chrome',
      '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome',
    ],
    suppliers: [debianSystemWide('chromium-headless-shell')],
    advice: install('chromium', '--cask google-chrome'),
  },
};

/**
 * Preferred to any other. With an older etcd, the API server cannot stream lists or serve them from its cache as real
 * clusters do, and the tests take a tenth more CPU.
 * @type {Program}
 */
export const RECENT_ETCD = {
  ...PROGRAMS.etcd,
  oldest: '3.5.13',
  suppliers: [debianSuite('trixie', 'etcd-server'), ...PROGRAMS.etcd.suppliers.slice(-1)],
};

/** @typedef {keyof typeof PROGRAMS} ProgramName */
