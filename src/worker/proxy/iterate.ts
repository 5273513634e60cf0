import type { DrawnSeed } from '../../dataset/iteration/drawn-seed';
import { DatasetIterator } from '../../dataset/iteration/iterator';
import { loadState } from '../../dataset/iteration/saved-state';
import { toBlockData } from '../../engine/blocks/block-wire';
import type { GraphNode, ServiceNode } from '../../graph/node';
import { isService, nodesOf } from '../../graph/walk';
import { Forwarding } from '../../reader/forwarding';
import { aCount } from '../../util/checks';
import { type ErrorData, toErrorData } from '../../util/error-data';
import { onAbort } from '../../util/signals';
import { Lead } from './lead';
import type { Request, ToTrainer } from './messages';
import type { Trainer } from './trainer';

const STATS_EVERY_MS = 200;

/** The operators that never look at an element, and so work on elements that have gone to the trainer. */
const BLIND = ['take', 'skip', 'repeat', 'options', 'prefetch'];

const mayForward = (node: GraphNode): boolean =>
  isService(node) || (BLIND.includes(node.op) && mayForward(node.inputs[0]));

export function iteratorFor(root: GraphNode, drawn: DrawnSeed, request: Request): DatasetIterator<unknown> {
  const { epoch = 0, resume, process = '' } = request;
  const position = resume === undefined ? undefined : loadState(JSON.parse(resume), root);
  const from = { epoch: position?.epoch ?? aCount(epoch, 'option "epoch" of iterator()'), position, maySave: true };
  return new DatasetIterator(root, { nextEpoch: 0, drawn }, { ...from, proxyFor: process });
}

function stateOf(iterator: DatasetIterator<unknown>): { state?: string; stateless?: ErrorData } {
  try {
    return { state: JSON.stringify(iterator.state()) };
  } catch (error) {
    return { stateless: toErrorData(error) };
  }
}

/** Reads one epoch for a trainer, until it ends or the trainer goes. */
export async function iterate(root: GraphNode, drawn: DrawnSeed, request: Request, trainer: Trainer): Promise<void> {
  const iterator = iteratorFor(root, drawn, request);
  const { state, stateless } = stateOf(iterator);
  const { epoch = request.epoch ?? 0, seed = drawn.value } = JSON.parse(state ?? '{}') as Partial<Request>;
  trainer.tell({ started: { epoch, seed, state, stateless } });

  // What is lost on its way to the trainer can be made again only from a state.
  const forwarding = state && mayForward(root) ? new Forwarding((news) => trainer.tell(news)) : undefined;
  if (forwarding) iterator.forwardWith(forwarding);
  const { jobName, compression, maxBufferedBytes } = (nodesOf(root).findLast(isService) as ServiceNode).args;
  // What a reader has taken from a shared job, it cannot give back.
  const onDemand = jobName !== undefined;

  const lead = new Lead(onDemand, maxBufferedBytes);
  const { signal } = trainer.scope;
  onAbort(signal, lead.changed.wake);
  trainer.onMessage = ({ inboxEnded, receipt }) => {
    if (inboxEnded) forwarding?.endInbox(inboxEnded);
    if (!receipt) return;
    iterator.trainerWaited(receipt.waitedMs);
    lead.takeReceipt();
  };

  // A reader that leaves a shared job loses nothing, unless later operators have counted or kept its elements.
  const mayMove = state !== undefined || (onDemand && isService(root));
  const moving = { now: false };
  const stopListening = onAbort(trainer.stopping, () => {
    moving.now = mayMove;
    if (mayMove) void iterator.return().then(lead.changed.wake);
  });

  let statsAt = -Infinity;
  try {
    for (let block; (block = await iterator.nextBlock(onDemand ? 1 : Infinity));) {
      const { length, bytes } = block;
      const elements = { length, states: iterator.statesOfLast(), wantsReceipt: lead.add(bytes) };
      const message: ToTrainer = forwarding
        ? { elements: { ...elements, runs: forwarding.handOver(block) }, ...forwarding.takeNews() }
        : { elements: { ...elements, content: toBlockData(block).content } };
      if (performance.now() - statsAt >= STATS_EVERY_MS)
        [message.stats, statsAt] = [iterator.stats(), performance.now()];
      trainer.tell(message, compression);
      while (lead.isFull && !signal.aborted && !moving.now) await lead.changed.wait();
    }
  } finally {
    stopListening();
    await iterator.return();
  }
  trainer.tell(moving.now ? { moved: true } : { ended: { state: stateOf(iterator).state }, stats: iterator.stats() });
}
