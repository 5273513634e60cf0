import { type Columns, groupColumns, joinColumns } from '../../element/columns';
import { mapLeaves } from '../../element/nest';
import { checkPaddedFields, columnPadder, type Padding, paddingStacker } from '../../element/pad';
import { stack } from '../../element/stack';
import type { Element } from '../../element/types';
import type { GraphNode, NodeOf } from '../../graph/node';
import { aBoolean, aSize, checkOptions } from '../../util/checks';
import { Block, BLOCK_ROWS, type Blocks, type Checkpoint, type Positions, START } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { failureOf, type Gap } from '../blocks/gap';
import { tableOf } from '../blocks/ragged-block';
import { SpentBlocks } from '../blocks/spent-blocks';
import { changeBlocks } from '../blocks/streams';
import { gathered } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { padShapes, padValues } from '../plan/padding-options';
import { type Indexed, isDense, type Planner, type Run, type Stage } from '../plan/stage';
import { deferred } from '../references/reference-block';
import { openStage } from '../run/open';
import { Builtins } from './builtin';

export interface BatchOptions {
  /** Leave out a last batch that is not full. Default: false. */
  dropRemainder?: boolean;
}

export type PaddedBatchOptions = BatchOptions & Padding;

declare module '../../graph/node' {
  interface Operators {
    batch: { args: { size: number; dropRemainder: boolean; padding?: Padding } };
  }
}

export function batchNode(input: GraphNode, size: unknown, options: unknown): GraphNode {
  const { dropRemainder = false } = checkOptions(options, 'batch()', { dropRemainder: aBoolean });
  return { op: 'batch', inputs: [input], args: { size: aSize(size, 'the size of batch()'), dropRemainder } };
}

export function paddedBatchNode(input: GraphNode, size: unknown, options: unknown): GraphNode {
  const checks = { dropRemainder: aBoolean, padValue: padValues, padTo: padShapes };
  const { dropRemainder = false, ...padding } = checkOptions(options, 'paddedBatch()', checks);
  const args = { size: aSize(size, 'the size of paddedBatch()'), dropRemainder, padding };
  return { op: 'batch', inputs: [input], args };
}

/** Whether bigints need uint64 is for each batch to say. */
const stacksAsItIs = ({ arrays, primitive }: Columns): boolean =>
  !arrays.some(({ dtype }, at) => dtype === 'uint64' && primitive[at]);

function batchMaker(block: Block, padding?: Padding): (start: number, end: number) => Element {
  const table = tableOf(block);
  if (padding && table && stacksAsItIs(table.columns)) return columnPadder(table, padding);
  const rows = block.views();
  return (start, end) => {
    if (padding) checkPaddedFields(rows[start], padding);
    const { layout, arrays } = stack(rows.slice(start, end), padding && paddingStacker(padding));
    return mapLeaves(layout, (column) => arrays[column]);
  };
}

/** Makes a batch of every `size` elements, which must divide the block. A failed element fails its batch. */
export function toBatches(node: GraphNode, block: Block, size: number, padding?: Padding): Block {
  const count = block.length / size;
  const firsts = (numbers: Float64Array): Float64Array =>
    Float64Array.from({ length: count }, (_, at) => numbers[at * size]);
  const positions = { index: firsts(block.index), pass: firsts(block.pass) };
  const { columns } = block;
  if (columns && !block.gaps && !padding && stacksAsItIs(columns))
    return new Block(groupColumns(columns, count, size), positions, undefined, block.shared);

  const batchOf = batchMaker(block, padding);
  const gaps: Gap[] = [];
  const batches = Array.from(positions.index, (index, at): Element => {
    const [start, end] = [at * size, (at + 1) * size];
    const inside = block.gaps?.slice(start, end);
    const gap = inside?.find((found) => found?.kind === 'fatal') ?? inside?.find(Boolean);
    try {
      if (!gap) return batchOf(start, end);
      gaps[at] = gap;
    } catch (error) {
      gaps[at] = failureOf(node, index, error);
    }
    return undefined;
  });
  block.recycle();
  return new Block(batches, positions, gaps.length > 0 ? gaps : undefined);
}

/** Takes as many whole batches as are at hand, at least one and at most `most`. */
async function takeBatches(reader: BlockReader, size: number, most: number): Promise<Block | undefined> {
  await reader.fill(size);
  return reader.take(size * Math.max(1, Math.min(most, Math.floor(reader.run / size))));
}

/** Where batches get their members: from `input`, through `builtins` if there are any. */
interface Members {
  input: Indexed;
  builtins?: Builtins;
}

/** Built-ins that make large elements run on whole batches of their input, and so write straight into the batch. */
function membersOf(stage: Stage & Indexed, plan: Planner): Members {
  const builtins = stage.node.op === 'builtin' ? new Builtins(stage.node) : undefined;
  return builtins?.grows ? { input: plan(stage.node.inputs[0]) as Indexed, builtins } : { input: stage };
}

function gatherBatches(node: NodeOf<'batch'>, { input, builtins }: Members, wanted: Positions, run: Run): Blocks {
  const { size, padding } = node.args;
  const sizes = wanted.index.map((batch) => Math.min(size, input.units - batch * size));
  const total = sizes.reduce((sum, length) => sum + length, 0);
  const members = { index: new Float64Array(total), pass: new Float64Array(total) };
  for (let at = 0, filled = 0; at < sizes.length; filled += sizes[at++]) {
    for (let member = 0; member < sizes[at]; member++)
      members.index[filled + member] = wanted.index[at] * size + member;
    members.pass.fill(wanted.pass[at], filled, filled + sizes[at]);
  }
  const reader = new BlockReader(input.gather(members, run));
  return reading([reader], async function* () {
    for (let at = 0, alikeUntil = 0; at < sizes.length;) {
      while (alikeUntil < sizes.length && sizes[alikeUntil] === sizes[at]) alikeUntil++;
      const length = sizes[at];
      const block = (await takeBatches(reader, length, alikeUntil - at)) as Block;
      at += block.length / length;
      if (!builtins) yield toBatches(node, block, length, padding);
      else for await (const part of builtins.results(block, run, length)) yield toBatches(node, part, length, padding);
    }
  });
}

/** From this size on each batch is gathered alone, which lets a source write it in one piece. */
const LONE_BATCH_SIZE = 32;

/**
 * Cuts a stream into groups of `size`, or a last one of fewer, which `make` turns into batches. Those that are `toSend`
 * need no memory of their own, so several are made at one go.
 */
export function inBatches(
  blocks: Blocks,
  { size, dropRemainder, toSend }: { size: number; dropRemainder?: boolean; toSend?: boolean },
  make: (members: Block, size: number) => Block,
): Blocks {
  const spent = new SpentBlocks(size);
  const reader = new BlockReader(changeBlocks(blocks, spent.arrive));
  return reading([reader], async function* () {
    for (;;) {
      await reader.fill(size);
      const { holdsNext } = spent;
      const block = await takeBatches(reader, size, holdsNext && !toSend ? 1 : Infinity);
      if (!block || (block.length < size && dropRemainder)) return block?.drop();
      const viewed = holdsNext && block.shared && block.columns;
      const members = viewed ? block.withContent(joinColumns([viewed], block.length), block.gaps, false) : block;
      const batches = make(members, Math.min(size, block.length));
      spent.pass(block);
      yield batches.withCheckpoint([block.checkpoint, 0]);
    }
  });
}

function ofPositions(node: NodeOf<'batch'>, input: Stage & Indexed, units: number, plan: Planner): Indexed {
  const members = membersOf(input, plan);
  const step = node.args.size >= LONE_BATCH_SIZE ? 1 : Math.floor(BLOCK_ROWS / node.args.size);
  return {
    ...input,
    units,
    cardinality: units,
    async *gather({ index, pass }, run) {
      for (let at = 0; at < index.length; at += step) {
        const wanted = { index: index.subarray(at, at + step), pass: pass.subarray(at, at + step) };
        yield* gatherBatches(node, members, wanted, run);
      }
    },
  };
}

defineOperator('batch', {
  elements: 'groups',
  name: ({ args }) => (args.padding ? 'paddedBatch' : 'batch'),
  ahead: ({ args }, ofInput) => Math.ceil(ofInput / args.size),
  kernel(node) {
    const make = (members: Block, size: number): Block => toBatches(node, members, size, node.args.padding);
    return ([blocks], _run, size) =>
      inBatches(blocks, { size: aSize(size, 'the size of a batch'), toSend: true }, make);
  },
  plan(node, [input], { plan }) {
    const { size, dropRemainder, padding } = node.args;
    const count = (elements: number): number => (dropRemainder ? Math.floor : Math.ceil)(elements / size);
    if (isDense(input)) return ofPositions(node, input, count(input.units), plan);
    return gathered<Checkpoint>(input.cardinality === null ? null : count(input.cardinality), START, (run, from) =>
      inBatches(openStage(input, { ...run, together: size }, from), node.args, (members, group) =>
        run.holders
          ? deferred(node, [members], run, { group, detail: group })
          : toBatches(node, members, group, padding),
      ),
    );
  },
});
