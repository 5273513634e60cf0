import { isIP } from 'node:net';
import { FeedError, invalid } from '../../../errors';
import { anAddress, joinAddress } from '../../../rpc/address';
import { aName } from '../../../util/checks';
import { jsonVariable } from '../environment';

export const DEFAULT_TPU_PORT = 8470;

/** Which TPU is meant, and what said so. */
export type TpuChoice = { source: string } & (
  | { kind: 'local' }
  | { kind: 'addresses'; addresses: string[] }
  | { kind: 'node'; name: string; project?: string; zone?: string }
);

const NAME_VARIABLES = ['KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS', 'TPU_NAME'];

export function aTpu(value: unknown, subject: string): string {
  if (Array.isArray(value) && value.length > 1)
    throw new FeedError(
      'UNIMPLEMENTED',
      `Using multiple TPUs in a single session is not implemented: ${subject} has ${value.length}`,
    );
  const name: unknown = Array.isArray(value) ? (value.at(0) ?? '') : value;
  if (typeof name !== 'string') throw invalid('a name, or a list of one name,', subject, value);
  return name;
}

function addressesIn(list: string, source: string): TpuChoice {
  const addresses = list.split(',').map((item) => {
    const address = item.trim().replace(/^grpc:\/\//, '');
    if (isIP(address) === 6) return joinAddress(address, DEFAULT_TPU_PORT);
    return anAddress(/:\d+$/.test(address) ? address : `${address}:${DEFAULT_TPU_PORT}`, `an address in ${source}`);
  });
  return { kind: 'addresses', addresses, source };
}

function byName(name: string, source: string): TpuChoice {
  if (name === 'local') return { kind: 'local', source };
  if (name.startsWith('grpc://')) return addressesIn(name, source);
  const full = /^projects\/([^/]+)\/locations\/([^/]+)\/nodes\/([^/]+)$/.exec(name);
  return full
    ? { kind: 'node', project: full[1], zone: full[2], name: full[3], source }
    : { kind: 'node', name, source };
}

function refuse(reason: string): never {
  throw new FeedError(
    'INVALID_ARGUMENT',
    `Please provide a TPU Name to connect to. The option "tpu" is empty, and ${reason}. ` +
      "For the TPU of this machine, as on a TPU VM, give tpu: 'local'",
  );
}

/** `usesApi` says that the caller has given a project, a zone or a client, and so expects a node. */
export function chooseTpu(given: string | undefined, usesApi: boolean): TpuChoice {
  if (given) return byName(given, 'the option "tpu"');
  const hosts = process.env.TPU_WORKER_HOSTNAMES;
  const listed = (list: string): TpuChoice => addressesIn(list, 'the variable TPU_WORKER_HOSTNAMES');
  for (const variable of NAME_VARIABLES) {
    const name = process.env[variable];
    if (name === undefined) continue;
    const choice = byName(name || refuse(`so is ${variable}`), `the variable ${variable}`);
    // KubeRay on GKE puts the name of a group of pods in TPU_NAME, and the API has no such node.
    const isBareName = choice.kind === 'node' && choice.project === undefined;
    return hosts && isBareName && !usesApi ? listed(hosts) : choice;
  }
  const config = jsonVariable('TPU_CONFIG');
  if (config) {
    const read = (key: string): string => aName(config[key], `"${key}" in TPU_CONFIG`);
    const choice = byName(read('tpu_node_name'), 'the variable TPU_CONFIG');
    const [project, zone] = ['project', 'zone'].map((key) => (config[key] === undefined ? undefined : read(key)));
    return choice.kind === 'node' ? { project, zone, ...choice } : choice;
  }
  if (hosts) return listed(hosts);
  return refuse(`none of ${NAME_VARIABLES.join(', ')}, TPU_CONFIG and TPU_WORKER_HOSTNAMES is set`);
}
