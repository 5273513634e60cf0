import { Dataset, type ImageFolder } from '../../dataset/dataset';
import { drawnSeedOf } from '../../dataset/iteration/drawn-seed';
import { LeakGuard } from '../../dataset/iteration/leaking-splits';
import { packGraph } from '../../dataset/service/packed-graph';
import { registerDataset, type RegisterOptions } from '../../dataset/service/service';
import { FeedError } from '../../errors';
import { serializeGraph } from '../../graph/manifest';
import { attachmentsOf, type GraphNode } from '../../graph/node';
import { distributedNodesOf, nodesOf } from '../../graph/walk';
import type { Call } from '../../rpc/network';
import { toErrorData } from '../../util/error-data';
import { iterate, iteratorFor } from './iterate';
import type { Request } from './messages';
import type { ProxySetup } from './proxies';
import { type Access, nodeOf, replaySteps } from './steps';
import { Trainer } from './trainer';

const METHODS = ['count', 'summarize', 'vocabulary', 'save', 'cardinality', 'elementSpec', 'explain'];

/** Also gives the graphs of the sources that have listed files, for the trainer's other pipelines to start from. */
async function build(results: unknown[], { steps, readBefore = [] }: Request): Promise<unknown> {
  const root = nodeOf(results.at(-1));
  for (const node of [...readBefore.map((step) => nodeOf(results[step])), root]) new LeakGuard(node);
  const sources = [];
  for (const [step, { on, links }] of steps.entries()) {
    const node = on === 'Dataset' && links.length === 0 ? nodeOf(results[step]) : undefined;
    if (!node || !nodesOf(node).some((own) => attachmentsOf(own).files)) continue;
    const { classNames } = results[step] as Partial<ImageFolder>;
    sources.push({ step, manifest: (await serializeGraph(node)).manifest, classNames });
  }
  return { ...(await packGraph(root)), sources };
}

async function answer(results: unknown[], request: Request, { trainer, service, credentials }: Access): Promise<void> {
  const { ask, args, seed } = request;
  const root = nodeOf(results.at(-1));
  const drawn = drawnSeedOf(root);
  if (seed !== undefined) drawn.value = seed;
  const dataset = Dataset.fromGraph(root, drawn);
  const reply = (value: unknown): void => trainer.tell({ answer: value ?? null, seed: drawn.value });

  if (ask === 'iterate') await iterate(root, drawn, request, trainer);
  else if (ask === 'build') reply(await build(results, request));
  else if (ask === 'state') reply(JSON.stringify(iteratorFor(root, drawn, request).state()));
  else if (ask === 'register') {
    const { token, tls } = credentials;
    const options = { ...(args[0] as RegisterOptions), token, tls, signal: trainer.scope.signal };
    reply(await registerDataset(service, dataset, options));
  } else if (METHODS.includes(ask)) {
    reply(await (dataset as unknown as Record<string, (...given: unknown[]) => unknown>)[ask](...args));
  } else {
    throw new FeedError(
      'UNIMPLEMENTED',
      `This worker cannot answer ${ask}(). Run one version of tensorfeed everywhere`,
    );
  }
}

function runsFunctionsHere(root: GraphNode, ask: string): boolean {
  if (['build', 'state', 'register', 'cardinality', 'explain'].includes(ask)) return false;
  const sent = ask === 'elementSpec' ? undefined : distributedNodesOf(root);
  return nodesOf(root).some((node) => attachmentsOf(node).fn !== undefined && !sent?.has(node));
}

/** Answers one call of RunProxy. Gives whether this thread is as it was. */
export async function answerTrainer(
  call: Call,
  service: string,
  { trust }: ProxySetup,
  stopping: AbortSignal,
): Promise<boolean> {
  const trainer = new Trainer(call, stopping);
  let untouched = true;
  try {
    const request = await trainer.request();
    const access = { trainer, service, credentials: trust.credentials ?? {} };
    const results = await replaySteps(request.steps, access);
    untouched = !runsFunctionsHere(nodeOf(results.at(-1)), request.ask);
    await answer(results, request, access);
  } catch (error) {
    trainer.tell({ error: toErrorData(error) });
  } finally {
    trainer.scope.close();
  }
  return untouched;
}
