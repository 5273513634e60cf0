import { copyPart } from '../../element/memory';
import { rowMaker } from '../../element/row-maker';
import { snapshot } from '../../element/snapshot';
import type { Element } from '../../element/types';
import { invalid } from '../../errors';
import type { Callable, UserFunction } from '../../graph/function-types';
import { attachmentsOf, type GraphNode } from '../../graph/node';
import { redirectMathRandom } from '../../util/math-random';
import { type Block, type Blocks, countFrom } from '../blocks/block';
import type { Gap } from '../blocks/gap';
import { RowBuffer } from '../blocks/row-buffer';
import { breathe, iterationOf, type Run } from '../plan/stage';
import { Draws, isThenable, mayDrawAt } from '../random/draws';
import { mix, OperatorKey, uniform } from '../random/keys';
import { BlockCalls } from './block-calls';

/** For fewer, it does not pay to compile their making. */
const MANY_ROWS = 64;

/** The second argument of a function that an operator calls. */
export interface ElementContext {
  /** Uniform in [0, 1). The draws follow from the seed, the epoch, the operator and the element alone. */
  random: () => number;
  /** The element's position in its source. For a batch, that of its first element. */
  index: number;
  epoch: number;
}

export function contextOf(
  key: number,
  epoch: number,
  index: number,
  pass: number,
  onDraw?: () => void,
): ElementContext {
  let elementKey: number | undefined;
  let draws = 0;
  const random = (): number => {
    if (draws === 0) onDraw?.();
    return uniform((elementKey ??= mix(mix(key, pass), index)), draws++);
  };
  return { random, index, epoch };
}

interface Prepared {
  fn: Callable;
  key: number;
  draws: () => Draws;
}

/** Calls an operator's function on elements. */
export class Invoker {
  readonly key: OperatorKey;
  #mayDraw: boolean | undefined;

  /**
   * With `keepsInput` the elements go on down the pipeline, so the function gets copies that it may change. `onDraw`
   * hears when a call first draws, from its context or from `Math.random()`. It runs inside the user's function.
   */
  constructor(
    private readonly node: GraphNode,
    private readonly fn: Pick<UserFunction, 'load'>,
    private readonly keepsInput = false,
    private readonly onDraw?: (run: Run) => void,
  ) {
    this.key = new OperatorKey(node);
  }

  /** For a function that gives an iterable for each element. */
  async bind(run: Run): Promise<(block: Block, at: number) => unknown> {
    const { fn, key, draws } = await this.#prepare(run);
    const { keys, host } = run;
    return (block, at) => {
      const [index, pass] = [block.index[at], block.pass[at]];
      if (host.activity) host.activity[0] = index;
      const context = contextOf(key, keys.epoch, index, pass, this.#listener(run));
      return draws()
        .begin(index, pass)
        .callForItems(() => fn(block.row(at, this.keepsInput), context));
    };
  }

  /** For the function of a source, which takes only a context and gives an iterable. */
  async bindSource(run: Run): Promise<() => unknown> {
    const { fn, key, draws } = await this.#prepare(run);
    const { epoch, pass } = run.keys;
    return () =>
      draws()
        .begin(0, pass)
        .callForItems(() => fn(contextOf(key, epoch, 0, pass, this.#listener(run))));
  }

  /** Gives each part of `block` with the function's results for it, which `accept` has checked. Without that, they are snapshots. */
  async *results(
    block: Block,
    run: Run,
    accept?: (result: unknown) => Element,
  ): AsyncGenerator<[inputs: Block, results: Block]> {
    const prepared = await this.#prepare(run);
    const [{ fn, key }, draws, onDraw] = [prepared, prepared.draws(), this.#listener(run)];
    const [{ epoch }, { activity, clock }] = [run.keys, run.host];
    // Inputs that go on are best left whole, as no one can free the memory of a part.
    const buffer = new RowBuffer(clock, this.keepsInput ? block.length : undefined);
    const rowAt = this.#rowsOf(block);
    const call = (at: number): unknown => {
      const index = block.index[at];
      const pass = block.pass[at];
      if (activity) activity[0] = index;
      return draws.begin(index, pass).call(fn, rowAt(at), contextOf(key, epoch, index, pass, onDraw));
    };
    const calls = new BlockCalls(this.node, block, buffer, call, accept);
    try {
      while (calls.at < block.length) {
        // After one wait there may be a longer one, which what is ready should not sit through.
        const pending = calls.fill();
        if (pending) {
          draws.pause();
          await calls.settle(pending);
        }
        draws.rest();
        const inputs = block.slice(calls.at - buffer.length, calls.at);
        yield [inputs, buffer.toBlock(inputs.index, inputs.pass).withCheckpoint(inputs.checkpoint)];
        await breathe(run);
        buffer.restart();
      }
    } finally {
      draws.rest();
    }
  }

  #rowsOf(block: Block): (at: number) => Element {
    const { columns, length } = block;
    return columns && length >= MANY_ROWS ? rowMaker(columns, copyPart) : (at) => block.row(at, this.keepsInput);
  }

  #listener(run: Run): (() => void) | undefined {
    return this.onDraw?.bind(undefined, run);
  }

  async #prepare(run: Run): Promise<Prepared> {
    redirectMathRandom();
    attachmentsOf(this.node).fn?.refresh?.(iterationOf(run.host));
    const fn = await this.fn.load();
    const mayDraw = (this.#mayDraw ??= await mayDrawAt(this.node));
    const key = this.key.ofEpoch(run.keys);
    return { fn, key, draws: () => new Draws(key, mayDraw, this.#listener(run)) };
  }
}

/** Checks what a function has returned as a stream of elements. */
export function anIterable(value: unknown, expected: string): Iterable<unknown> | AsyncIterable<unknown> {
  if (typeof value === 'object' && value !== null && (Symbol.iterator in value || Symbol.asyncIterator in value)) {
    return value as Iterable<unknown>;
  }
  throw invalid(expected, "the function's result", value);
}

/** A user's iterable as blocks, whose positions count from 0. If it throws, `fail` makes its last element. */
export async function* iterate(
  items: Iterable<unknown> | AsyncIterable<unknown>,
  run: Run,
  fail: (error: unknown, position: number) => Gap,
): Blocks {
  const buffer = new RowBuffer(run.host.clock, Array.isArray(items) ? undefined : 1);
  let sent = 0;
  const flush = (): Block => {
    const { length } = buffer;
    sent += length;
    return buffer.toBlock(countFrom(sent - length, length), new Float64Array(length).fill(run.keys.pass));
  };
  try {
    if (Symbol.asyncIterator in items) {
      for await (const item of items) {
        buffer.push(snapshot(item));
        yield flush();
        await breathe(run);
      }
    } else {
      for (const item of items) {
        buffer.push(snapshot(isThenable(item) ? await item : item));
        if (!buffer.full) continue;
        yield flush();
        await breathe(run);
        buffer.restart();
      }
    }
  } catch (error) {
    await breathe(run);
    buffer.pushGap(fail(error, sent + buffer.length));
  }
  if (buffer.length > 0) yield flush();
}
