import { singleColumn } from '../../element/columns';
import { NDArray } from '../../element/ndarray';
import { scalarOf } from '../../element/stack';
import type { Element, Primitive } from '../../element/types';
import { codeOfStatus, describe, FeedError } from '../../errors';
import type { RandomStep } from '../../graph/builtin';
import type { NodeOf } from '../../graph/node';
import type { KernelFailure } from '../../native/kernel-types';
import type { Keys } from '../../rpc/protocol';
import type { Block, Content } from '../blocks/block';
import { failureOf, type Gap } from '../blocks/gap';
import type { OperatorKey } from '../random/keys';
import { contextOf } from '../run/invoke';

/** Some fused steps. It takes one field of a block's elements, as a block of its own, and gives what they become. */
export type Pass = (field: Block, work: Work) => Block;

/** What the passes over one block share. */
export class Work {
  readonly gaps: (Gap | undefined)[];
  /** Fields whose memory nothing needs once the block is done. */
  readonly #spent: Block[] = [];

  constructor(
    private readonly node: NodeOf<'builtin'>,
    private readonly block: Block,
    private readonly stepKeys: ReadonlyMap<RandomStep, OperatorKey>,
    private readonly keys: Keys,
  ) {
    this.gaps = block.gaps?.slice() ?? [];
  }

  fail(at: number, error: unknown): void {
    this.gaps[at] ??= failureOf(this.node, this.block.index[at], error);
  }

  /** `elementOf` gives the element that a kernel's item belongs to. */
  failAll(failures: KernelFailure[], elementOf: (item: number) => number): void {
    for (const { at, status, message } of failures)
      this.fail(elementOf(at), new FeedError(codeOfStatus(status), message));
  }

  /** Calls `change` for each element that has not failed. The others, and those for which it throws, give undefined. */
  each<T, R>(items: readonly (T | undefined)[], change: (item: T, at: number) => R): (R | undefined)[] {
    return items.map((item, at) => {
      try {
        return this.gaps[at] ? undefined : change(item as T, at);
      } catch (error) {
        this.fail(at, error);
        return undefined;
      }
    });
  }

  /** Gives the draws of a step for each element. */
  random(step: RandomStep): (at: number) => () => number {
    const { index, pass } = this.block;
    const key = (this.stepKeys.get(step) as OperatorKey).ofEpoch(this.keys);
    return (at) => contextOf(key, this.keys.epoch, index[at], pass[at]).random;
  }

  /** Puts content in new memory in the place of a field. */
  replace(field: Block, content: Content): Block {
    this.#spent.push(field);
    return field.withContent(content, undefined, false);
  }

  /** Frees what was replaced, and gives `result`. */
  finish(result: Block): Block {
    for (const field of this.#spent) field.recycle();
    return result;
  }
}

export function toArray(leaf: Element): NDArray {
  if (leaf instanceof NDArray) return leaf;
  if (leaf === null || leaf === undefined)
    throw new FeedError('INVALID_ARGUMENT', `Expected real numbers to convert, received ${describe(leaf)}`);
  return scalarOf(leaf as NonNullable<Primitive>);
}

/** A pass of a function on arrays whose first axis runs over the elements. It may give a view of its input. */
export function columnPass(change: (column: NDArray) => NDArray): Pass {
  return (field, work) => {
    let aliased = false;
    const run = (column: NDArray): NDArray => {
      const result = change(column);
      aliased ||= result.data === column.data;
      return result;
    };
    const whole = (): Content | undefined => {
      try {
        return field.columns && singleColumn(run(field.columns.arrays[0]));
      } catch {
        // Each element fails by itself, with its own position.
        return undefined;
      }
    };
    const one = (leaf: Element): NDArray => {
      const { dtype, shape, data } = toArray(leaf);
      const result = run(new NDArray(dtype, [1, ...shape], data));
      return new NDArray(result.dtype, result.shape.slice(1), result.data);
    };

    const content = whole() ?? work.each(field.views(), one);
    // eslint-disable-next-line @typescript-eslint/no-unnecessary-condition -- run() sets it.
    if (!aliased) return work.replace(field, content);
    return field.withContent(content, undefined, field.shared || (!!field.columns && Array.isArray(content)));
  };
}
