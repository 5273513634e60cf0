import { groupColumns, joinColumns } from '../../element/columns';
import { mapLeaves } from '../../element/nest';
import { checkPaddedFields, type Padding, paddingStacker } from '../../element/pad';
import { stack } from '../../element/stack';
import type { Element } from '../../element/types';
import type { GraphNode, NodeOf } from '../../graph/node';
import { Block, BLOCK_ROWS, type Blocks, type Checkpoint, type Positions, START } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { failureOf, type Gap } from '../blocks/gap';
import { SpentBlocks } from '../blocks/spent-blocks';
import { changeBlocks } from '../blocks/streams';
import { gathered } from '../plan/compose';
import { type Indexed, isDense, type Operator, type Planner, type Run, type Stage } from '../plan/stage';
import { openStage } from '../run/open';
import { Builtins } from './builtin';

/** Makes a batch of every `size` elements, which must divide the block. A failed element fails its batch. */
export function toBatches(node: GraphNode, block: Block, size: number, padding?: Padding): Block {
  const count = block.length / size;
  const firsts = (numbers: Float64Array): Float64Array =>
    Float64Array.from({ length: count }, (_, at) => numbers[at * size]);
  const positions = { index: firsts(block.index), pass: firsts(block.pass) };
  const { columns } = block;
  // Whether bigints need uint64 is for each batch to say.
  if (
    columns &&
    !block.gaps &&
    !padding &&
    !columns.arrays.some(({ dtype }, at) => dtype === 'uint64' && columns.primitive[at])
  ) {
    return new Block(groupColumns(columns, count, size), positions, undefined, block.shared);
  }

  const rows = block.views();
  const gaps: Gap[] = [];
  const batches = Array.from(positions.index, (index, at): Element => {
    const [start, end] = [at * size, (at + 1) * size];
    const inside = block.gaps?.slice(start, end);
    const gap = inside?.find((found) => found?.kind === 'fatal') ?? inside?.find(Boolean);
    try {
      if (!gap) {
        if (padding) checkPaddedFields(rows[start], padding);
        const { layout, arrays } = stack(rows.slice(start, end), padding && paddingStacker(padding));
        return mapLeaves(layout, (column) => arrays[column]);
      }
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

export const batch: Operator<'batch'> = (node, [input], plan) => {
  const { size, dropRemainder, padding } = node.args;
  const count = (elements: number): number => (dropRemainder ? Math.floor : Math.ceil)(elements / size);

  if (isDense(input)) {
    const members = membersOf(input, plan);
    const step = size >= LONE_BATCH_SIZE ? 1 : Math.floor(BLOCK_ROWS / size);
    return {
      ...input,
      units: count(input.units),
      cardinality: count(input.units),
      async *gather({ index, pass }, run) {
        for (let at = 0; at < index.length; at += step) {
          yield* gatherBatches(
            node,
            members,
            { index: index.subarray(at, at + step), pass: pass.subarray(at, at + step) },
            run,
          );
        }
      },
    };
  }

  return gathered<Checkpoint>(input.cardinality === null ? null : count(input.cardinality), START, (run, from) => {
    const spent = new SpentBlocks(size);
    const reader = new BlockReader(changeBlocks(openStage(input, run, from), spent.arrive));
    return reading([reader], async function* () {
      for (;;) {
        await reader.fill(size);
        const { holdsNext } = spent;
        const block = await takeBatches(reader, size, holdsNext ? 1 : Infinity);
        if (!block || (block.length < size && dropRemainder)) return;
        const viewed = holdsNext && block.shared && block.columns;
        const members = viewed ? block.withContent(joinColumns([viewed], block.length), block.gaps, false) : block;
        const batches = toBatches(node, members, Math.min(size, block.length), padding);
        spent.pass(block);
        yield batches.withCheckpoint([block.checkpoint, 0]);
      }
    });
  });
};
