/** Files and folders that `npm test` leaves to `npm run test:long`, to stay near seven minutes. */
const LONG = [
  'test/capture/module-edits',
  'test/capture/toolchains',
  'test/chaos/',
  'test/cluster/resolvers/kubernetes',
  'test/cluster/serve',
  'test/dataset/caching/freshness',
  'test/dataset/random-pipelines',
  'test/dataset/resuming/long-chains',
  'test/dataset/resuming/resume-contract',
  'test/deploy/',
  'test/examples/',
  'test/install/',
  'test/interop/tensorflow',
  'test/interop/wire',
  'test/security/confinement',
  'test/security/descriptors',
  'test/security/network',
  'test/security/same-user',
  'test/servers/clusters',
  'test/servers/command-line',
  'test/servers/dispatcher/expiry',
  'test/servers/dispatcher/work-dir',
  'test/servers/life-cycle',
  'test/servers/process-exit',
  'test/servers/worker/faulty-functions',
  'test/servers/worker/threads',
  'test/service/busy-trainer',
  'test/service/coordinated',
  'test/service/faults/crashes',
  'test/service/faults/mid-job',
  'test/service/faults/recovery',
  'test/service/references/drawn',
  'test/service/references/trainers',
  'test/service/shared-jobs',
  'test/service/transport/full-link',
  'test/service/transport/large-elements',
  'test/simulation/',
  'test/status/',
  'test/stores/',
];

/** Those of which `npm test` runs a short version. They ask test/support/length.mjs which one is wanted. */
const SHORT = [
  'test/chaos/',
  'test/dataset/resuming/resume-contract',
  'test/service/faults/recovery',
  'test/service/references/drawn',
  'test/simulation/',
];

export const isLong = (file) => LONG.some((start) => file.startsWith(start));
export const hasShortVersion = (file) => SHORT.some((start) => file.startsWith(start));
