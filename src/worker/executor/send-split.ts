import type { Blocks } from '../../engine/blocks/block';
import { changeBlocks } from '../../engine/blocks/streams';
import { plan } from '../../engine/plan/plan';
import type { Run, SplitStage } from '../../engine/plan/stage';
import { Widening } from '../../engine/plan/widening';
import { readSplit } from '../../engine/run/read';
import { invalid } from '../../errors';
import type { Call } from '../../rpc/network';
import { workerMethods } from '../../rpc/protocol';
import { Stream } from '../../rpc/stream';
import { aCount, integerIn } from '../../util/checks';
import type { Order } from '../orders';
import type { Findings } from './findings';
import type { Outbox } from './outbox';
import type { LoadedGraph } from './runs';

async function readerHasEnded(call: Call): Promise<void> {
  const { input, output } = workerMethods.readSplit;
  const stream = new Stream(call, input, output);
  while (await stream.read());
}

/** Runs one split of a distributed epoch, and sends its elements. */
export async function sendSplit(
  order: Order & { method: 'split' },
  { nodes, meter }: LoadedGraph,
  run: Run,
  { call, outbox, findings }: { call: Call; outbox: Outbox; findings: Findings },
): Promise<void> {
  const { node, split, handshake, widens } = order.request;
  const last = nodes.at(node);
  const stage = last && plan(last);
  if (!split || !stage || stage.kind === 'gathered')
    throw invalid('a stage that can be split, and a split', 'the node of a request', node);
  const start = aCount(split.start, 'the start of a split');
  const end = integerIn(start, Math.min(stage.units, Number.MAX_SAFE_INTEGER))(split.end, 'the end of a split');
  const skip = aCount(split.skip, 'the offset in a split');
  if (handshake) await readerHasEnded(call);

  const { clock } = run.host;
  const startedAt = clock.now();
  let rows = 0;
  const read = (from: SplitStage): Blocks => readSplit(from, { start, end, skip }, run, (count) => (rows += count));
  // A ceiling is on the elements that the reader gets, which only their making can tell.
  const widening = widens && outbox.maxElementBytes === Infinity ? Widening.of(stage) : undefined;
  outbox.narrow = widening?.pays === true;
  let blocks = findings.watch(read(widening && widening.pays !== false ? widening.input : stage));
  if (widening && widening.pays === undefined) blocks = changeBlocks(blocks, (block) => widening.apply(block, run));
  await outbox.sendAll(order.work.forTask ? blocks : changeBlocks(blocks, meter.made));
  outbox.flush({ end: { rows, busyMs: clock.now() - startedAt - outbox.blockedMs } });
}
