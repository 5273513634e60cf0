import type { GraphNode, NodeOf } from '../../graph/node';
import { isService, nodesOf } from '../../graph/walk';
import { aCount } from '../../util/checks';
import { type Checkpoint, START } from '../blocks/block';
import { gathered, reindex } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import {
  breathe,
  type Cardinality,
  isDense,
  rekeyed,
  type Run,
  type Stage,
  type StageBody,
  withKeys,
} from '../plan/stage';
import { OperatorKey } from '../random/keys';
import { barrenRepeat } from '../run/merged-splits';
import { openStage } from '../run/open';

declare module '../../graph/node' {
  interface Operators {
    repeat: { args: { count?: number } };
  }
}

export function repeatNode(input: GraphNode, count: unknown): GraphNode {
  const args = { count: count === Infinity ? undefined : aCount(count, 'the count of repeat()') };
  return { op: 'repeat', inputs: [input], args };
}

type State = [repetition: number, input: Checkpoint];

/** One empty pass says little of the next, for a random filter draws anew. */
const MAX_EMPTY_PASSES = 100;

export function planRepeat(node: NodeOf<'repeat'>, [input]: Stage[]): StageBody {
  const count = node.args.count ?? Infinity;
  const key = new OperatorKey(node);
  const times = (size: number): number => (size === 0 || count === 0 ? 0 : size * count);
  const unknown: Cardinality = count === 0 || count === Infinity ? count : null;
  const cardinality = input.cardinality === null ? unknown : times(input.cardinality);
  const runOf = (run: Run, repetition: number): Run => withKeys(run, { pass: key.vary(run.keys.pass, repetition) });

  if (input.kind === 'gathered') {
    // A pass that other readers have finished is empty, and says nothing of the next.
    const shared = nodesOf(node).some((before) => isService(before) && before.args.jobName !== undefined);
    return gathered<State>(cardinality, [0, START], async function* (run, [first, checkpoint]) {
      let emptyPasses = 0;
      for (let repetition = first; repetition < count && input.cardinality !== 0; repetition++) {
        const from = repetition === first ? checkpoint : START;
        emptyPasses++;
        for await (const block of openStage(input, runOf(run, repetition), from)) {
          emptyPasses = 0;
          yield block.withCheckpoint([[repetition, block.checkpoint] satisfies State, 0]);
        }
        if (emptyPasses >= MAX_EMPTY_PASSES && count === Infinity && !shared) throw barrenRepeat();
        await breathe(run);
      }
    });
  }

  const { units } = input;
  const passUnits = count === Infinity && !isDense(input) ? (input.passUnits ?? units) : input.passUnits;
  if (input.kind === 'indexed') {
    const repeated = reindex(input, times(units), ({ index, pass }) => ({
      index: index.map((position) => position % units),
      pass: pass.map((outer, at) => key.vary(outer, Math.floor(index[at] / units))),
    }));
    return { ...repeated, cardinality, passUnits };
  }
  return {
    ...input,
    units: times(units),
    cardinality,
    passUnits,
    sizes: rekeyed(input, (keys, unit) => ({ ...keys, pass: key.vary(keys.pass, Math.floor(unit / units)) })),
    async *read(start, end, run) {
      for (let at = start; at < end;) {
        const first = at % units;
        const length = Math.min(end - at, units - first);
        yield* input.read(first, first + length, runOf(run, Math.floor(at / units)));
        at += length;
      }
    },
  };
}

defineOperator('repeat', { elements: 'moves', plan: planRepeat });
