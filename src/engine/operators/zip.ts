import type { Columns } from '../../element/columns';
import { mapLeaves } from '../../element/nest';
import type { Nest } from '../../element/types';
import type { GraphNode } from '../../graph/node';
import { type Block, type Blocks, type Checkpoint, START } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { gathered } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { type Indexed, isDense, type Run, withShare } from '../plan/stage';
import { OperatorKey } from '../random/keys';
import { deferred } from '../references/reference-block';
import { openStage } from '../run/open';

declare module '../../graph/node' {
  interface Operators {
    zip: { args: { layout: Nest<number> } };
  }
}

/** Each leaf of `layout` is the number of an input. */
export const zipOf = (inputs: GraphNode[], layout: Nest<number>): GraphNode => ({
  op: 'zip',
  inputs,
  args: { layout },
});

/** The run for one of an operator's inputs. Unseeded operators draw differently in each. */
export function branchRun(key: OperatorKey, run: Run, input: number): Run {
  return { ...run, keys: key.branch(run.keys, input) };
}

function joinSideways(layout: Nest<number>, parts: Columns[]): Columns {
  let columns = 0;
  const layouts = parts.map((part) => {
    const first = columns;
    columns += part.arrays.length;
    return mapLeaves(part.layout, (column) => first + column);
  });
  return {
    layout: mapLeaves(layout, (part) => layouts[part]),
    arrays: parts.flatMap((part) => part.arrays),
    primitive: parts.flatMap((part) => part.primitive),
  };
}

/** Joins blocks of one length, element by element. The result has the positions of the one at `lead`. */
export function zipBlocks(layout: Nest<number>, parts: Block[], lead = 0): Block {
  const gapAt = (at: number) => {
    const found = parts.map((part) => part.gaps?.[at]);
    return found.find((gap) => gap?.kind === 'fatal') ?? found.find(Boolean);
  };
  const gaps = parts.some((part) => part.gaps) ? Array.from(parts[0].index, (_, at) => gapAt(at)) : undefined;
  const shared = parts.some((part) => part.shared);
  if (parts.every((part) => part.columns)) {
    return parts[lead].withContent(
      joinSideways(
        layout,
        parts.map((part) => part.content as Columns),
      ),
      gaps,
      shared,
    );
  }
  const sides = parts.map((part) => (shared ? part.views() : Array.from(part.index, (_, at) => part.row(at))));
  const rows = sides[0].map((_, at) => mapLeaves(layout, (side) => sides[side][at]));
  return parts[lead].withContent(rows, gaps, shared);
}

/** Reads streams side by side, until one ends. */
export function inStep(streams: Blocks[], join: (parts: Block[]) => Block): Blocks {
  const readers = streams.map((stream) => new BlockReader(stream));
  return reading(readers, async function* () {
    for (;;) {
      for (const reader of readers) if (!(await reader.fill())) return;
      const length = Math.min(...readers.map((reader) => reader.run));
      const parts = readers.map((reader) => reader.takeBuffered(length));
      yield join(parts).withCheckpoint([parts.map((part) => part.checkpoint), 0]);
    }
  });
}

defineOperator('zip', {
  elements: 'pairs',
  kernel: (node) => (inputs) => inStep(inputs, (parts) => zipBlocks(node.args.layout, parts)),
  plan(node, inputs, { kernel }) {
    const key = new OperatorKey(node);
    const counts = inputs.map((input) => input.cardinality);
    const cardinality = counts.includes(0) ? 0 : counts.includes(null) ? null : Math.min(...(counts as number[]));

    if (inputs.every(isDense)) {
      const sides = inputs as Indexed[];
      return {
        kind: 'indexed',
        sparse: false,
        cardinality,
        units: cardinality ?? 0,
        gather: (positions, run) =>
          kernel(
            sides.map((side, at) => side.gather(positions, branchRun(key, run, at))),
            run,
          ),
      };
    }
    const first = inputs.map(() => START);
    return gathered<Checkpoint[]>(cardinality, first, (run, checkpoints) => {
      const inner = withShare(run, () => 1 / inputs.length);
      const streams = inputs.map((input, at) => openStage(input, branchRun(key, inner, at), checkpoints[at]));
      return run.holders ? inStep(streams, (parts) => deferred(node, parts, run)) : kernel(streams, run);
    });
  },
});
