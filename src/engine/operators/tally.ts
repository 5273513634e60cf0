import type { GraphNode, NodeOf } from '../../graph/node';
import { aSize } from '../../util/checks';
import { Tally, type TallyArgs } from '../aggregates/tallies';
import { Block, BLOCK_BYTES, type Blocks, START } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { gathered } from '../plan/compose';
import { foldUnits, wholeBlocks } from '../plan/fold';
import { defineOperator } from '../plan/operator';
import type { Run, Stage } from '../plan/stage';
import { deferred } from '../references/reference-block';
import { openStage } from '../run/open';

declare module '../../graph/node' {
  interface Operators {
    /** Gives the tallies of parts of its input, for the caller to merge. It is never resumed. */
    tally: { args: TallyArgs };
  }
}

export const tallyNode = (input: GraphNode, args: TallyArgs): GraphNode => ({ op: 'tally', inputs: [input], args });

/** Who hears how many elements each block adds, where a tally runs on the thread that made its `args`. */
export const tallyListeners = new WeakMap<TallyArgs, (elements: number) => void>();

/** Enough to keep many threads busy, and few enough to merge in no time. */
const MOST_PARTS = 512;
const PART = { rows: 4096, bytes: 8 * BLOCK_BYTES };

async function tallied({ args }: NodeOf<'tally'>, blocks: Blocks, run: Run): Promise<Block> {
  const tally = new Tally(args);
  for await (const block of wholeBlocks(blocks, run)) {
    tally.add(block);
    tallyListeners.get(args)?.(block.length);
  }
  return new Block([tally.toPart()], { index: Float64Array.of(0), pass: Float64Array.of(0) });
}

/** What an element costs is not known, so the first parts are small. */
function referencesIn(node: NodeOf<'tally'>, input: Stage, run: Run): Blocks {
  const reader = new BlockReader(openStage(input, run));
  return reading([reader], async function* () {
    for (let done = 0; await reader.fill();) {
      const [parts, most] = [[] as Block[], Math.min(PART.rows, 1 + Math.floor(done / 16))];
      for (let [rows, bytes] = [0, 0]; rows < most && bytes < PART.bytes && (await reader.fill());) {
        const part = reader.takeBuffered(Math.min(most - rows, reader.run));
        parts.push(part);
        [rows, bytes] = [rows + part.length, bytes + part.bytes];
      }
      const members = Block.concat(parts);
      done += members.length;
      yield deferred(node, [members], run, { group: members.length, detail: members.length, computes: true });
    }
  });
}

defineOperator('tally', {
  elements: 'groups',
  name: ({ args }) => args.kind,
  kernel:
    (node) =>
    ([blocks], run, group) => {
      const [reader, size] = [new BlockReader(blocks), aSize(group, 'the size of a tally')];
      return reading([reader], async function* () {
        while (await reader.fill()) yield await tallied(node, reader.next(size), run);
      });
    },
  plan(node, [input]) {
    if (input.kind !== 'gathered')
      return foldUnits(input, Math.max(1, Math.ceil(input.units / MOST_PARTS)), (_, read, run) =>
        tallied(node, read(), run),
      );
    return gathered(null, START, async function* (run) {
      if (run.holders) yield* referencesIn(node, input, run);
      else yield await tallied(node, openStage(input, run), run);
    });
  },
});
