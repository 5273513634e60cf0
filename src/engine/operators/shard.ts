import { allocateArray } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { mapLeaves } from '../../element/nest';
import type { Element } from '../../element/types';
import { describe, FeedError } from '../../errors';
import { type GraphNode, type NodeOf, traitsOf } from '../../graph/node';
import { aBoolean, aSize, checkOptions, integerIn } from '../../util/checks';
import { type Block, type Blocks, type Checkpoint, countFrom, START } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { failureOf } from '../blocks/gap';
import { gathered, reindex } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { type Gathered, type Indexed, isDense, type Run, type Stage } from '../plan/stage';
import { deferred } from '../references/reference-block';
import { openStage } from '../run/open';

export interface ShardOptions {
  /** Leave out the last elements, unless there is one for every shard. Default: false. */
  dropRemainder?: boolean;
  /** After `batch`: a shard that has run out gets a batch of no rows, so all have one size and none is lost. Default: false. */
  pad?: boolean;
}

declare module '../../graph/node' {
  interface Operators {
    shard: { args: { count: number; index: number; dropRemainder: boolean; pad?: true } };
  }
}

type Node = NodeOf<'shard'>;

function givesBatches(node: GraphNode): boolean {
  const { elements } = traitsOf(node);
  if (elements === 'groups' || elements === 'hides' || elements === 'expands')
    return !['unbatch', 'pack'].includes(node.op);
  return elements !== 'reads' && node.inputs.every(givesBatches);
}

export function shardNode(input: GraphNode, shards: unknown, own: unknown, options: unknown): GraphNode {
  const count = aSize(shards, 'the number of shards of shard()');
  const { dropRemainder = false, pad } = checkOptions(options, 'shard()', { dropRemainder: aBoolean, pad: aBoolean });
  const index = integerIn(0, count - 1)(own, 'the index of shard()');
  if (pad && dropRemainder) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      'Options "pad" and "dropRemainder" of shard() are two ways to equal steps. Use pad to evaluate, and dropRemainder to train',
    );
  }
  if (pad && !givesBatches(input))
    throw new FeedError('INVALID_ARGUMENT', 'Option "pad" of shard() adds a batch of no rows. Put batch() before it');
  return { op: 'shard', inputs: [input], args: { count, index, dropRemainder, ...(pad && { pad }) } };
}

function withNoRows(batch: Element): Element {
  return mapLeaves(batch, (leaf) => {
    if (leaf instanceof NDArray && leaf.shape.length > 0) return allocateArray(leaf.dtype, [0, ...leaf.shape.slice(1)]);
    throw new FeedError(
      'INVALID_ARGUMENT',
      `Option "pad" makes a batch of no rows, and this batch has ${describe(leaf)}, which has no rows to leave out. ` +
        'Put the map() that adds it after shard()',
    );
  });
}

/** Makes a batch of no rows of the one in `block`. */
function emptied(node: Node, block: Block): Block {
  try {
    return block.gaps ? block : block.withContent([withNoRows(block.views()[0])], undefined, false);
  } catch (error) {
    return block.withContent([undefined], [failureOf(node, block.index[0], error)]);
  }
}

function shareOf({ args: { count, index, dropRemainder, pad } }: Node, size: number): number {
  return dropRemainder ? Math.floor(size / count) : Math.max(0, Math.ceil((size - (pad ? 0 : index)) / count));
}

function ofPositions(node: Node, input: Indexed): Indexed {
  const { count, index: own, pad } = node.args;
  const lacks = (step: number): boolean => step * count + own >= input.units;
  // Padding takes its shape from the first batch of its step.
  const stage = reindex(input, shareOf(node, input.units), ({ index, pass }) => ({
    index: index.map((step) => step * count + (lacks(step) ? 0 : own)),
    pass,
  }));
  if (!pad) return stage;
  return {
    ...stage,
    async *gather(positions, run) {
      let done = 0;
      for await (const block of stage.gather(positions, run)) {
        const steps = positions.index.subarray(done, (done += block.length));
        if (!steps.some(lacks)) yield block;
        else
          for (const [at, step] of steps.entries())
            yield lacks(step) ? emptied(node, block.slice(at, at + 1)) : block.slice(at, at + 1);
      }
    },
  };
}

function readSteps(node: Node, input: Stage, outer: Run, from: Checkpoint): Blocks {
  const { count, index: own, pad } = node.args;
  // Every shard must cut the same sequence.
  const run =
    count > 1 ? { ...outer, deterministic: true, selective: true, sharers: count * (outer.sharers ?? 1) } : outer;
  const reader = new BlockReader(openStage(input, run, from));
  return reading([reader], async function* () {
    for (;;) {
      await reader.fill(count);
      const steps = await reader.take(count * Math.max(1, Math.floor(reader.run / count)));
      if (!steps) return;
      const [share, lacks] = [shareOf(node, steps.length), pad && steps.length <= own];
      if (share === 0) {
        steps.drop();
        return;
      }
      let mine = steps.only(countFrom(lacks ? 0 : own, share, count));
      if (lacks) mine = run.holders ? deferred(node, [mine], run) : emptied(node, mine);
      yield mine.withCheckpoint([steps.checkpoint, 0]);
    }
  });
}

function ofStream(node: Node, input: Stage): Gathered {
  const cardinality = input.cardinality === null ? null : shareOf(node, input.cardinality);
  return gathered<Checkpoint>(cardinality, START, (run, from) => readSteps(node, input, run, from));
}

defineOperator('shard', {
  elements: 'moves',
  blursPasses: true,
  leavesOut: ({ args }) => args.count > 1,
  // An earlier map would see the batch of no rows.
  pinsSteps: ({ args }) => args.pad === true,
  kernel(node) {
    return async function* ([blocks]) {
      for await (const block of blocks)
        for (let at = 0; at < block.length; at++) yield emptied(node, block.slice(at, at + 1));
    };
  },
  plan: (node, [input]) => (isDense(input) ? ofPositions(node, input) : ofStream(node, input)),
});
