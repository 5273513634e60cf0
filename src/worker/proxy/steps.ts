import { Dataset } from '../../dataset/dataset';
import { ops } from '../../dataset/ops/ops';
import { fromDatasetId } from '../../dataset/service/service';
import type { DistributeOptions } from '../../dataset/service/service-options';
import { FeedError, invalid } from '../../errors';
import { deserializeGraph } from '../../graph/manifest';
import { fromModule } from '../../graph/module-export';
import { aDataset, attachmentsOf, type GraphNode, type ServiceNode } from '../../graph/node';
import { ServiceReader } from '../../reader/service-reader';
import { nativeEnvironment } from '../../rpc/native-network';
import type { Credentials } from '../../rpc/security/credentials';
import type { Step } from './messages';
import type { Trainer } from './trainer';

/** The methods that do more than describe a dataset. */
const NO_STEPS = new Set([
  'constructor',
  'fromGraph',
  'apply',
  'iterator',
  'toArray',
  'toTfjs',
  'writeTFRecord',
  'count',
  'summarize',
  'vocabulary',
  'save',
  'elementSpec',
]);

/** What a proxy's datasets reach the service with. */
export interface Access {
  trainer: Trainer;
  /** The dispatcher's `host:port`. */
  service: string;
  credentials: Credentials;
}

type Callable = (...args: unknown[]) => unknown;

function functionOf(owner: object, name: string): Callable {
  const found: unknown = NO_STEPS.has(name) ? undefined : Object.getOwnPropertyDescriptor(owner, name)?.value;
  if (typeof found === 'function') return found as Callable;
  throw new FeedError('UNIMPLEMENTED', `This worker cannot build ${name}(). Run one version of tensorfeed everywhere`);
}

function withLinks({ args, links }: Step, results: unknown[]): unknown[] {
  for (const { path, step } of links) {
    let holder = args as unknown as Record<string | number, unknown>;
    for (const [depth, key] of path.entries()) {
      if (!Object.hasOwn(holder, key)) throw invalid('a place in the arguments', 'a link of a step', path);
      if (depth === path.length - 1) holder[key] = results[step];
      else holder = holder[key] as typeof holder;
    }
  }
  return args;
}

/** The steps that have no function of their name in the API, or that need the service. */
function specialSteps({ trainer, service, credentials }: Access) {
  const linked = (dataset: unknown): ServiceNode => ({
    ...(aDataset(dataset, 'a step') as ServiceNode),
    link: {
      resolve: () => Promise.resolve(service),
      credentials: () => credentials,
      signal: trainer.scope.signal,
      onNotice: (notice) => trainer.tell({ notice }),
    },
  });
  const byId = (options: { datasetId: string }): ServiceNode => linked(fromDatasetId({ ...options, service }));
  return {
    fromModule,
    distribute: (dataset: Dataset, options: DistributeOptions) =>
      Dataset.fromGraph(linked(dataset.distribute({ ...options, service }))),
    fromDatasetId: (options: { datasetId: string }) => Dataset.fromGraph(byId(options)),
    /** The pipeline behind an id, to put operators after it. */
    registered: async (options: { datasetId: string }) =>
      Dataset.fromGraph(
        await new ServiceReader(nativeEnvironment).registeredGraph(byId(options), trainer.scope.signal),
      ),
    /** With `whole`, its constants are fetched now, as building on it may look at them. */
    async graph(manifest: string, whole: boolean) {
      const { root, nodes } = deserializeGraph(manifest, trainer.blob, credentials);
      if (whole) await Promise.all(nodes.flatMap((node) => attachmentsOf(node).data?.load() ?? []));
      return Dataset.fromGraph(root);
    },
    date: (ms: number) => new Date(ms),
    part: (parts: Record<string, Dataset>, name: string) => parts[name],
  };
}

/** Makes a trainer's calls on the TypeScript API, and gives their results. */
export async function replaySteps(steps: Step[], access: Access): Promise<unknown[]> {
  const results: unknown[] = [];
  const owners = { Dataset, ops, tensorfeed: specialSteps(access) };
  for (const step of steps) {
    const { on, call } = step;
    if (typeof on === 'number') aDataset(results[on], `the input of ${call}()`);
    // A step may reach no other service than this one.
    const method =
      typeof on === 'number'
        ? functionOf(call === 'distribute' ? {} : Dataset.prototype, call)
        : functionOf(owners[on], call);
    results.push(await method.apply(typeof on === 'number' ? results[on] : undefined, withLinks(step, results)));
  }
  return results;
}

export const nodeOf = (result: unknown): GraphNode => aDataset(result, 'the last step');
