import { FeedError } from '../errors';
import { aPath } from '../graph/file-url';
import { ENDPOINT_CHECKS, type EndpointOptions, secured } from '../rpc/endpoint';
import { aBoolean, aDuration, aPort, checkOptions } from '../util/checks';
import { CEILING_CHECKS, type Ceilings } from './ceilings';

export interface DispatcherOptions extends EndpointOptions, Ceilings {
  /** A folder in which datasets and shared jobs outlast the dispatcher. It is made if need be. */
  workDir?: string;
  /** False keeps everything in memory, and leaves `workDir` untouched. Default: true with a `workDir`. */
  faultTolerantMode?: boolean;
  /** How long a reader of a shared job may be disconnected before its share goes to others. Default: 10,000. */
  readerTimeoutMs?: number;
  /** How long a shared job outlasts its last reader, and a dataset its last job. Default: 300,000. */
  jobTimeoutMs?: number;
  /** How long a dataset from `registerDataset` may go unused. Default: a week. */
  datasetTimeoutMs?: number;
  /** Serves the status page on this port of `host`, or on any free one for 0, and logs its address. Default: none. */
  dashboardPort?: number;
}

export const DISPATCHER_CHECKS = {
  ...ENDPOINT_CHECKS,
  workDir: aPath,
  faultTolerantMode: aBoolean,
  readerTimeoutMs: aDuration,
  jobTimeoutMs: aDuration,
  datasetTimeoutMs: aDuration,
  dashboardPort: aPort,
  ...CEILING_CHECKS,
};

export function checkDispatcherOptions(given: unknown, owner = 'DispatchServer'): DispatcherOptions {
  const options = checkOptions(given, owner, DISPATCHER_CHECKS);
  if (options.faultTolerantMode && options.workDir === undefined) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      'faultTolerantMode needs a workDir to keep the state in. Give one, or leave faultTolerantMode out',
    );
  }
  return secured(options, 'dispatcher');
}
