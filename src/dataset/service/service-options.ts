import { FeedError, invalid } from '../../errors';
import type { ServiceArgs } from '../../graph/node';
import type { ServiceLink } from '../../graph/service-link';
import { type Compression, COMPRESSIONS } from '../../rpc/network';
import { PROCESSING_MODES, type ProcessingMode } from '../../rpc/protocol';
import { CREDENTIAL_CHECKS, type CredentialOptions } from '../../rpc/security/credentials';
import {
  aCount,
  aDuration,
  aFunction,
  aName,
  aPort,
  aSignal,
  aSize,
  type Check,
  checkOptions,
  oneOf,
} from '../../util/checks';
import { aService, linkTo, type Service } from './service-link';

/** How to reach a service, and how long to wait for it. */
export interface ConnectOptions extends CredentialOptions {
  /** How long to wait for an absent dispatcher, worker or consumer. Default: 120,000. */
  connectTimeoutMs?: number;
  /** A server that answers no ping for this long is taken for dead. Default: 6000. */
  livenessTimeoutMs?: number;
  signal?: AbortSignal;
  /** Takes the notices of long waits and lost workers. Default: they go to standard error. */
  onNotice?: (message: string) => void;
}

export interface DistributeOptions extends ConnectOptions {
  /** The dispatcher's `host:port`, with or without `grpc://` or `grpcs://`, a cluster resolver, or 'local' for a cluster on this machine. */
  service: Service;
  /** 'distributed_epoch', the default: workers share the work of one epoch. 'parallel_epochs': each gives a whole epoch. */
  processingMode?: ProcessingMode;
  /** Readers with one name share one job: each element goes to one of them. */
  jobName?: string;
  /** With `numConsumers` and `jobName`, coordinates reads: at each step all readers get neighbours from one worker. */
  consumerIndex?: number;
  numConsumers?: number;
  /** Default: 'auto', which compresses only where the link is slow enough for that to pay. */
  compression?: Compression;
  /** Bounds the splits that are fetched ahead or, under parallel_epochs, the elements from each worker. */
  maxOutstandingRequests?: number;
  /** Bounds what is fetched ahead. Default: 32 MiB for each worker thread, from 64 MiB to 2 GiB. */
  maxBufferedBytes?: number;
  /** With service 'local', serves its status page on this port, or on any free one for 0, and logs the address. */
  dashboardPort?: number;
}

export const CONNECT_CHECKS = {
  connectTimeoutMs: aDuration,
  livenessTimeoutMs: aDuration,
  signal: aSignal,
  onNotice: aFunction,
  ...CREDENTIAL_CHECKS,
};

const DISTRIBUTE_CHECKS = {
  service: aService,
  processingMode: oneOf(PROCESSING_MODES),
  jobName: aName,
  consumerIndex: aCount,
  numConsumers: aSize,
  compression: oneOf(COMPRESSIONS),
  maxOutstandingRequests: aSize,
  maxBufferedBytes: aSize,
  dashboardPort: aPort,
  ...CONNECT_CHECKS,
};

function checkCoordination(
  { consumerIndex, numConsumers, jobName, processingMode }: Partial<ServiceArgs>,
  owner: string,
): void {
  const refuse = (problem: string): never => {
    throw new FeedError('INVALID_ARGUMENT', `Coordinated reads in ${owner} ${problem}`);
  };
  if (consumerIndex === undefined && numConsumers === undefined) return;
  if (consumerIndex === undefined || numConsumers === undefined)
    return refuse('need both consumerIndex and numConsumers');
  if (consumerIndex >= numConsumers) {
    throw invalid(
      `an integer from 0 to ${numConsumers - 1}, as numConsumers is ${numConsumers},`,
      `option "consumerIndex" of ${owner}`,
      consumerIndex,
    );
  }
  if (jobName === undefined) refuse('need a jobName, by which the consumers find each other');
  if (processingMode === 'distributed_epoch') refuse("need processingMode: 'parallel_epochs'. Leave the option out");
}

type ArgsWith<More extends Record<string, Check<unknown>>> = ServiceArgs & { [K in keyof More]?: ReturnType<More[K]> };

/** Checks the options of a read from a service. Those named in `more` come back beside the others. */
export function checkServiceOptions<More extends Record<string, Check<unknown>>>(
  options: unknown,
  owner: string,
  more: More,
): { args: ArgsWith<More>; link: ServiceLink } {
  const { service, signal, onNotice, token, tls, dashboardPort, ...args } = checkOptions(
    options,
    owner,
    { ...DISTRIBUTE_CHECKS, ...(more as object) },
    ['service'],
  );
  checkCoordination(args, owner);
  const processingMode =
    args.processingMode ?? (args.numConsumers === undefined ? 'distributed_epoch' : 'parallel_epochs');
  const link = linkTo(
    service,
    { connectTimeoutMs: args.connectTimeoutMs, signal, onNotice },
    { token, tls },
    dashboardPort,
  );
  return { args: { ...args, processingMode } as ArgsWith<More>, link };
}
