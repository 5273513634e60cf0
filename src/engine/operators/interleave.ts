import type { NodeOf } from '../../graph/node';
import { type Block, type Checkpoint, START } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { type Gap, isHole } from '../blocks/gap';
import { skipRows } from '../blocks/streams';
import { gathered } from '../plan/compose';
import type { Operator, Stage, StageBody } from '../plan/stage';
import { openStage } from '../run/open';
import { type Expander, expanderOf, flattening } from './flat-map';

/** For each slot of the cycle, its input element's place and how many children it has given. */
type Slot = [parent: Checkpoint, taken: number];
type InterleaveState = [input: Checkpoint, turn: number, takenInTurn: number, slots: (Slot | null)[]];

/** For an input that has no positions to split by. It gives the same order as a cycle of splits. */
function interleaveGathered(
  input: Stage,
  expand: Expander,
  { cycleLength, blockLength }: NodeOf<'interleave'>['args'],
): StageBody {
  return gathered<InterleaveState>(null, [START, 0, 0, []], (run, [from, firstTurn, firstTaken, saved]) => {
    const parents = new BlockReader(openStage(input, run, from), from);
    const readers = [parents];
    const open = (parent: Block, taken: number): { slot: Slot; children: BlockReader } => {
      const children = new BlockReader(skipRows(expand(parent, run), taken));
      readers.push(children);
      return { slot: [parent.checkpoint, taken], children };
    };

    return reading(readers, async function* () {
      const slots: (ReturnType<typeof open> | undefined)[] = [];
      for (const [at, slot] of saved.entries()) {
        if (!slot) continue;
        for await (const block of openStage(input, run, slot[0])) {
          slots[at] = open(block.slice(0, 1), slot[1]);
          break;
        }
      }
      for (let [turn, takenInTurn] = [firstTurn, firstTaken]; ;) {
        const parent = slots[turn] ? undefined : await parents.take(1);
        if (parent) slots[turn] = open(parent, 0);
        else if (!slots.some(Boolean)) return;
        const current = slots[turn];
        if (current && (await current.children.fill())) {
          const state: InterleaveState = [
            parents.checkpoint,
            turn,
            takenInTurn,
            Array.from(slots, (open) => open?.slot ?? null),
          ];
          const part = current.children.takeBuffered(blockLength - takenInTurn);
          current.slot = [current.slot[0], current.slot[1] + part.length];
          takenInTurn += part.length;
          yield part.withCheckpoint([state, 0]);
          if (takenInTurn < blockLength) continue;
        } else if (current) {
          readers.splice(readers.indexOf(current.children), 1);
          slots[turn] = undefined;
        }
        [turn, takenInTurn] = [(turn + 1) % cycleLength, 0];
      }
    });
  });
}

export const interleave: Operator<'interleave'> = (node, [input], plan) => {
  const expand = expanderOf(node, plan);
  const { cycleLength, blockLength } = node.args;
  if (cycleLength === 1) return flattening(input, expand);
  if (input.kind !== 'indexed') return interleaveGathered(input, expand, node.args);
  const stage = flattening(input, (block, run) => {
    const gaps = block.gaps?.map((gap): Gap | undefined => (isHole(gap) ? { kind: 'vacant', error: gap?.error } : gap));
    return expand(block.withContent(block.content, gaps), run);
  });
  return { ...stage, cycle: { length: cycleLength, blockLength, period: input.units } } as StageBody;
};
