import { anElementSpec, type ElementSpec } from '../../element/spec';
import type { Element } from '../../element/types';
import { serializeGraph } from '../../graph/manifest';
import { aDataset } from '../../graph/node';
import { registerGraph } from '../../reader/register';
import { locatorOf } from '../../rpc/dispatcher-locator';
import { nativeEnvironment } from '../../rpc/native-network';
import { type Compression, COMPRESSIONS } from '../../rpc/network';
import { withRetries } from '../../rpc/wait-monitor';
import { aName, checkOptions, oneOf } from '../../util/checks';
import { keepingAlive } from '../../util/event-loop';
import { Dataset } from '../dataset';
import { LeakGuard } from '../iteration/leaking-splits';
import { aService, linkTo, type Service } from './service-link';
import { checkServiceOptions, CONNECT_CHECKS, type ConnectOptions, type DistributeOptions } from './service-options';

export interface RegisterOptions extends ConnectOptions {
  /** Default: one that follows from the pipeline. */
  datasetId?: string;
  /** What `elementSpec()` gives the dataset's readers. */
  elementSpec?: ElementSpec;
  /** For readers that name none. Default: 'auto'. */
  compression?: Compression;
}

export interface FromDatasetIdOptions extends DistributeOptions {
  datasetId: string;
  /** Elements that do not fit it fail the iteration. */
  elementSpec?: ElementSpec;
}

/** `dataset.distribute(options)`, for `apply()`. */
export function distribute(options: DistributeOptions): <T>(dataset: Dataset<T>) => Dataset<T> {
  checkServiceOptions(options, 'distribute()', {});
  return (dataset) => dataset.distribute(options);
}

/** Stores a pipeline on a service, for `fromDatasetId`. The same pipeline gives the same id. */
export async function registerDataset(
  service: Service,
  dataset: Dataset<unknown>,
  options?: RegisterOptions,
): Promise<string> {
  const checked = aService(service, 'the service of registerDataset()');
  const root = aDataset(dataset, 'the dataset of registerDataset()');
  const checks = { datasetId: aName, elementSpec: anElementSpec, compression: oneOf(COMPRESSIONS), ...CONNECT_CHECKS };
  const {
    datasetId,
    elementSpec,
    compression,
    signal = new AbortController().signal,
    token,
    tls,
    ...waiting
  } = checkOptions(options, 'registerDataset()', checks);
  // What is registered is there to be read.
  new LeakGuard(root);
  const link = linkTo(checked, { ...waiting, signal }, { token, tls });
  const { network, clock } = nativeEnvironment(waiting.livenessTimeoutMs, link.credentials?.());
  const registration = {
    datasetId,
    compression,
    kept: true,
    elementSpec: elementSpec === undefined ? undefined : JSON.stringify(elementSpec),
  };
  const register = async (): Promise<string> => {
    const graph = await serializeGraph(root);
    const address = await link.resolve();
    const dispatcher = locatorOf(link.locator ?? address);
    return withRetries({ ...waiting, clock, signal }, dispatcher, (inner, onAnswer) =>
      registerGraph(network, dispatcher.address, graph, registration, inner, onAnswer),
    );
  };
  return keepingAlive(register());
}

/** Reads a dataset that is registered on a service. `T` is the type of its elements. */
export function fromDatasetId<T = Element>(options: FromDatasetIdOptions): Dataset<T> {
  const { args, link } = checkServiceOptions(options, 'fromDatasetId()', {
    datasetId: aName,
    elementSpec: anElementSpec,
  });
  const datasetId = aName(args.datasetId, 'option "datasetId" of fromDatasetId()');
  return Dataset.fromGraph({ op: 'registered', inputs: [], args: { ...args, datasetId }, link });
}
