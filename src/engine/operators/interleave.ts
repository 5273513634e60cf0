import type { UserFunction } from '../../graph/function-types';
import type { GraphNode, NodeOf } from '../../graph/node';
import { userFunction } from '../../graph/user-function';
import { aSize, checkOptions, integerIn } from '../../util/checks';
import { type Block, type Blocks, type Checkpoint, START } from '../blocks/block';
import { BlockReader } from '../blocks/block-reader';
import { type Gap, isHole } from '../blocks/gap';
import { changeBlocks, skipRows } from '../blocks/streams';
import { gathered } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import type { Expansion, Expansions, Kernel, Run, Stage, StageBody } from '../plan/stage';
import { expansionsOf } from '../run/expansions';
import { openStage } from '../run/open';
import { expanderOf, flattening } from './flat-map';

export interface InterleaveOptions {
  /** How many datasets are open, and running, at once. Default: 4. */
  cycleLength?: number;
  /** How many elements each gives in its turn. Default: 1. */
  blockLength?: number;
}

declare module '../../graph/node' {
  interface Operators {
    interleave: { args: { cycleLength: number; blockLength: number; orders?: 1 }; fn: UserFunction };
  }
}

type Node = NodeOf<'interleave'>;

const MAX_CYCLE_LENGTH = 4096;

export function interleaveNode(input: GraphNode, given: unknown, options: unknown): GraphNode {
  const checks = { cycleLength: integerIn(1, MAX_CYCLE_LENGTH), blockLength: aSize };
  const { cycleLength = 4, blockLength = 1 } = checkOptions(
    typeof options === 'number' ? { cycleLength: options } : options,
    'interleave()',
    checks,
  );
  const fn = userFunction(given, 'the function given to interleave()');
  return { op: 'interleave', inputs: [input], args: { cycleLength, blockLength }, fn };
}

/** For each slot of the cycle, its input element's place and how many children it has given. */
type Slot = [parent: Checkpoint, taken: number];
type State = [input: Checkpoint, turn: number, takenInTurn: number, slots: (Slot | null)[]];

interface OpenSlot {
  slot: Slot;
  children: BlockReader;
}

async function* firstOf(blocks: Blocks): Blocks {
  for await (const block of blocks) {
    if (block.length > 1) block.slice(1).drop();
    return yield block.slice(0, 1);
  }
}

const opened = ({ parent, children }: Expansion, taken: number): OpenSlot => ({
  slot: [parent, taken],
  children: new BlockReader(skipRows(children, taken)),
});

/** For an input that has no positions to split by. It gives the same order as a cycle of splits. */
async function* readInTurn(node: Node, input: Stage, expand: Kernel, run: Run, state: State): Blocks {
  const [{ cycleLength, blockLength }, [from, firstTurn, firstTaken, saved]] = [node.args, state];
  const sources: Expansions[] = [];
  const expanded = (read: (run: Run) => Blocks): Expansions =>
    sources[sources.push(expansionsOf(read, expand, run, { node, position: 0, singly: true })) - 1];
  const slots: (OpenSlot | undefined)[] = [];
  try {
    for (const [at, slot] of saved.entries()) {
      const expansion = slot && (await expanded((inner) => firstOf(openStage(input, inner, slot[0]))).next());
      if (expansion) slots[at] = opened(expansion, slot[1]);
    }
    const parents = expanded((inner) => openStage(input, inner, from));
    for (let [next, turn, takenInTurn] = [from, firstTurn, firstTaken]; ;) {
      const expansion = slots[turn] ? undefined : await parents.next();
      if (expansion) [slots[turn], next] = [opened(expansion, 0), [expansion.parent[0], expansion.parent[1] + 1]];
      else if (!slots.some(Boolean)) return;
      const current = slots[turn];
      if (current && (await current.children.fill())) {
        const before: State = [next, turn, takenInTurn, Array.from(slots, (open) => open?.slot ?? null)];
        const part = current.children.takeBuffered(blockLength - takenInTurn);
        current.slot = [current.slot[0], current.slot[1] + part.length];
        takenInTurn += part.length;
        yield part.withCheckpoint([before, 0]);
        if (takenInTurn < blockLength) continue;
      } else slots[turn] = undefined;
      [turn, takenInTurn] = [(turn + 1) % cycleLength, 0];
    }
  } finally {
    for (const slot of slots) await slot?.children.close();
    for (const source of sources) await source.close();
  }
}

function withVacancies(block: Block): Block {
  const gaps = block.gaps?.map((gap): Gap | undefined => (isHole(gap) ? { kind: 'vacant', error: gap?.error } : gap));
  return gaps ? block.withGaps(gaps) : block;
}

defineOperator('interleave', {
  elements: 'expands',
  kernel: expanderOf,
  plan(node, [input], { kernel }) {
    const { cycleLength, blockLength } = node.args;
    if (cycleLength === 1) return flattening(node, input, kernel);
    if (input.kind !== 'indexed')
      return gathered<State>(null, [START, 0, 0, []], (run, state) => readInTurn(node, input, kernel, run, state));
    const stage = flattening(node, input, ([blocks], run) => kernel([changeBlocks(blocks, withVacancies)], run));
    return { ...stage, cycle: { length: cycleLength, blockLength, period: input.units } } as StageBody;
  },
});
