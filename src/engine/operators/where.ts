import { withLayout } from '../../element/columns';
import { recycleLeftovers } from '../../element/leftovers';
import { NDArray } from '../../element/ndarray';
import { isBranch, nestAt } from '../../element/nest';
import type { Element, Leaf, Nest } from '../../element/types';
import { describe } from '../../errors';
import {
  type Condition,
  familyOf,
  fromStored,
  mismatch,
  pathOf,
  type StoredCondition,
  testOf,
  toStored,
} from '../../graph/condition';
import type { GraphNode, NodeOf } from '../../graph/node';
import type { Block, Content } from '../blocks/block';
import { failureOf, FILTERED, type Gap } from '../blocks/gap';
import { changeBlocks } from '../blocks/streams';
import { defineOperator } from '../plan/operator';

declare module '../../graph/node' {
  interface Operators {
    /** A source's option `where`. `keep` lists the fields that stay, where others were read only to be tested. */
    where: { args: { conditions: StoredCondition[]; keep?: string[] } };
  }
}

export function whereNode(input: GraphNode, conditions: readonly Condition[], keep?: readonly string[]): GraphNode {
  if (conditions.length === 0) return input;
  const stored = conditions.map(({ column, operator, values }) => toStored({ column, operator, values }));
  return { op: 'where', inputs: [input], args: { conditions: stored, keep: keep && [...keep] } };
}

/** Undefined if the nest has no such field. */
export function fieldOf<T extends Leaf>(nest: Nest<T>, column: string): Nest<T> | undefined {
  return nestAt(
    nest,
    pathOf(column, (name) => isBranch(nest) && Object.hasOwn(nest, name)),
  );
}

function valuesOf(block: Block, column: string): { values: ArrayLike<unknown>; isTyped: boolean } {
  const { columns } = block;
  const place = columns && fieldOf(columns.layout, column);
  if (!columns || typeof place !== 'number' || !columns.primitive[place])
    return { values: block.views().map((row) => fieldOf(row, column)), isTyped: false };
  const array = columns.arrays[place];
  return { values: array.dtype === 'bool' ? (array.toArray() as boolean[]) : array.data, isTyped: true };
}

/** Gives whether it has found any. */
function markFailing(
  values: ArrayLike<unknown>,
  test: (value: unknown) => boolean,
  gaps: (Gap | undefined)[],
): boolean {
  const hole = FILTERED;
  let found = false;
  for (let at = 0; at < gaps.length; at++) {
    if (gaps[at] !== undefined || test(values[at])) continue;
    gaps[at] = hole;
    found = true;
  }
  return found;
}

function project({ content, shared }: Block, keep: readonly string[]): Content {
  const pick = <T>(row: Nest<T>): Nest<T> =>
    Object.fromEntries(keep.map((name) => [name, (row as Record<string, Nest<T>>)[name]]));
  if (Array.isArray(content)) return content.map((row) => row && pick(row));
  const kept = withLayout(content, pick(content.layout));
  if (!shared) recycleLeftovers(content, kept);
  return kept;
}

function filterOf(node: NodeOf<'where'>): (block: Block) => Block {
  const checks = node.args.conditions.map(fromStored).map((condition) => {
    const example = condition.values.find((value) => value !== null);
    return { condition, example, test: testOf(condition) };
  });
  return (block) => {
    const gaps: (Gap | undefined)[] = new Array<undefined>(block.length);
    block.gaps?.forEach((gap, at) => (gaps[at] = gap));
    let dropped = false;
    for (const { condition, example, test } of checks) {
      const [{ values, isTyped }, family] = [valuesOf(block, condition.column), familyOf(typeof example)];
      // The values of a typed column are all of one family.
      if (isTyped && (example === undefined || familyOf(typeof values[0]) === family)) {
        dropped = markFailing(values, test, gaps) || dropped;
        continue;
      }
      for (let at = 0; at < block.length; at++) {
        if (gaps[at]) continue;
        const given = values[at];
        const value = given instanceof NDArray && given.shape.length === 0 ? (given.toArray() as Element) : given;
        // JavaScript would compare '5' with 5 without a word.
        if (example !== undefined && value !== null && value !== undefined && familyOf(typeof value) !== family)
          gaps[at] = failureOf(node, block.index[at], mismatch(condition, describe(value), example));
        else if (!test(value)) gaps[at] = FILTERED;
        dropped ||= gaps[at] !== undefined;
      }
    }
    const { keep } = node.args;
    return block.withContent(keep ? project(block, keep) : block.content, dropped ? gaps : block.gaps);
  };
}

defineOperator('where', {
  elements: 'filters',
  holes: 'silent',
  kernel(node) {
    const filter = filterOf(node);
    return ([blocks]) => changeBlocks(blocks, filter);
  },
});
