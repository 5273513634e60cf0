import { bytesOfElement } from '../../element/nest';
import type { Element } from '../../element/types';
import type { ColumnType } from '../../graph/file-args';
import type { NodeOf } from '../../graph/node';
import { typeOfRow } from '../../sources/saved/element-type';
import { type PartTarget, writePart } from '../../sources/saved/parts';
import { aCount } from '../../util/checks';
import { Block, type Blocks, type Checkpoint, START } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { failureOf, type Gap } from '../blocks/gap';
import { changeBlocks } from '../blocks/streams';
import { gathered } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { foldUnits, wholeBlocks } from '../plan/fold';
import { cycleOf, type Run, type SplitStage, type Stage, type StageBody } from '../plan/stage';
import { deferred } from '../references/reference-block';
import { openStage } from '../run/open';

declare module '../../graph/node' {
  interface Operators {
    /** Writes every `partUnits` of its input to a file, and gives a `SavedPart` for each. */
    save: { args: PartTarget & { partUnits: number } };
    /** Gives a `Measure` in place of each element. */
    measure: { args: { typed: boolean } };
  }
}

export type SavedPart = [number: number, count: number];
export type Measure = [bytes: number, type: ColumnType | null];

/** Whether a part is a range of the stage's units, which one thread can make as it writes. */
export const savesByUnits = (stage: Stage): stage is SplitStage => stage.kind !== 'gathered' && !cycleOf(stage);

async function* elementsOf(blocks: Blocks, run: Run): AsyncGenerator<Element[]> {
  for await (const block of wholeBlocks(blocks, run)) yield block.views();
}

async function savedBlock(node: NodeOf<'save'>, number: number, read: () => Blocks, run: Run): Promise<Block> {
  const count = await writePart(node.args, number, () => elementsOf(read(), run));
  return new Block([[number, count] satisfies SavedPart], { index: Float64Array.of(number), pass: Float64Array.of(0) });
}

/** A save is never resumed from a state, as it finds the parts that are there. */
function byElements(node: NodeOf<'save'>, input: Stage): StageBody {
  const { partUnits } = node.args;
  return gathered<Checkpoint>(
    input.cardinality === null ? null : Math.ceil(input.cardinality / partUnits),
    START,
    (run) => {
      const reader = new BlockReader(openStage(input, run));
      return reading([reader], async function* () {
        for (let number = 0; await reader.fill(); number++) {
          if (run.holders) {
            const members = (await reader.take(partUnits)) as Block;
            yield deferred(node, [members], run, { group: members.length, detail: number, computes: true });
            continue;
          }
          const part = reader.next(partUnits);
          yield await savedBlock(node, number, () => part, run);
          // Those of a part that was there already.
          for await (const block of part) block.drop();
        }
      });
    },
  );
}

defineOperator('save', {
  elements: 'groups',
  kernel: (node) =>
    async function* ([blocks], run, number) {
      yield await savedBlock(node, aCount(number, 'the number of a part'), () => blocks, run);
    },
  plan: (node, [input]) =>
    savesByUnits(input)
      ? foldUnits(input, node.args.partUnits, (number, read, run) => savedBlock(node, number, read, run))
      : byElements(node, input),
});

defineOperator('measure', {
  elements: 'one-to-one',
  name: () => 'save',
  kernel:
    (node) =>
    ([blocks]) =>
      changeBlocks(blocks, (block) => {
        const gaps: (Gap | undefined)[] = [...(block.gaps ?? [])];
        const measures = block.views().map((element, at): Element => {
          try {
            return gaps[at]
              ? undefined
              : ([bytesOfElement(element), node.args.typed ? typeOfRow(element) : null] satisfies Measure);
          } catch (error) {
            gaps[at] = failureOf(node, block.index[at], error);
            return undefined;
          }
        });
        return block.withContent(measures, gaps.some(Boolean) ? gaps : undefined, false);
      }),
});
