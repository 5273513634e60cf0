import { changeBlocks } from '../../engine/blocks/streams';
import { plan } from '../../engine/plan/plan';
import type { Run, SplitStage } from '../../engine/plan/stage';
import { Widening } from '../../engine/plan/widening';
import { readSplit } from '../../engine/run/read';
import { invalid } from '../../errors';
import type { Call, Environment } from '../../rpc/network';
import { type Split, workerMethods } from '../../rpc/protocol';
import { Stream } from '../../rpc/stream';
import { aCount, integerIn } from '../../util/checks';
import type { Order } from '../orders';
import type { Findings } from './findings';
import { blocksOfRecipe } from './ingredients';
import type { Outbox } from './outbox';
import type { LoadedGraph } from './runs';

export async function readerHasEnded(call: Call): Promise<void> {
  const { input, output } = workerMethods.readSplit;
  const stream = new Stream(call, input, output);
  while (await stream.read());
}

export function checkedSplit(split: Split | undefined, units: number): Split {
  if (!split) throw invalid('a split', 'a request', split);
  const start = aCount(split.start, 'the start of a split');
  const end = integerIn(start, Math.min(units, Number.MAX_SAFE_INTEGER))(split.end, 'the end of a split');
  return { start, end, skip: aCount(split.skip, 'the offset in a split') };
}

/** Runs one split of a distributed epoch, or a ticket, and sends its elements. */
export async function sendSplit(
  order: Order & { method: 'split' },
  { nodes, meter }: LoadedGraph,
  run: Run,
  {
    env,
    goAhead,
    outbox,
    findings,
  }: { env: Environment; goAhead: () => Promise<void>; outbox: Outbox; findings: Findings },
): Promise<void> {
  const { node, handshake, widens, recipe } = order.request;
  const last = nodes.at(node);
  const stage = last && plan(last);
  if (!stage || (stage.kind === 'gathered' && !recipe))
    throw invalid('a stage that can be split, and a split', 'the node of a request', node);
  const split = checkedSplit(order.request.split, stage.kind === 'gathered' || recipe ? Infinity : stage.units);
  if (handshake) await goAhead();

  const { clock } = run.host;
  const startedAt = clock.now();
  outbox.linger(order.request.lingerMs);
  let rows = 0;
  const widening = widens ? Widening.of(stage) : undefined;
  // A ceiling is on the elements that the reader gets, which only their making can tell.
  const pays = outbox.maxElementBytes === Infinity && widening?.pays;
  outbox.narrow = pays === true;
  // A recipe ends before the map that the reader has offered to run.
  const narrow = widening && (recipe !== undefined || pays !== false);
  let blocks = recipe
    ? blocksOfRecipe(recipe.data, nodes, env, order, run)
    : readSplit((narrow ? widening.input : stage) as SplitStage, split, run, (count) => (rows += count));
  if (narrow && !outbox.narrow) blocks = changeBlocks(blocks, (block) => widening.apply(block, run));
  blocks = findings.watch(blocks);
  await outbox.sendAll(order.work.forTask ? blocks : changeBlocks(blocks, meter.made));
  if (recipe) rows = split.end - split.start;
  outbox.flush({ end: { rows, busyMs: clock.now() - startedAt - outbox.blockedMs } });
}
