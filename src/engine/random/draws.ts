import { FeedError } from '../../errors';
import { attachmentsOf, type GraphNode, graphOf, nameOf } from '../../graph/node';
import { isService } from '../../graph/walk';
import { follow, type RandomSource, startFollowing, stopFollowing, swapSource } from '../../util/math-random';
import { mix, uniform } from './keys';

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}

const searched = new WeakSet<GraphNode>();

/** Refuses a function at or before `node`, in this thread, whose draws could not be repeated. */
async function checkDrawsBefore(node: GraphNode): Promise<void> {
  const nodes = new Set([node]);
  for (const before of nodes) {
    if (searched.has(before) || isService(before)) continue;
    // Asking loads a function, and one of tensors must not be loaded before tfjs is.
    const bypass = before.op === 'mapTensors' ? undefined : (await attachmentsOf(before).fn?.mathRandomUse())?.bypass;
    if (bypass !== undefined) {
      throw new FeedError(
        'FAILED_PRECONDITION',
        `The draws of ${nameOf(before)}() cannot be repeated, so a resume would repeat or lose elements: ${bypass}. ` +
          "Import tensorfeed before the module that keeps it, or draw from the `random` of the function's context",
      );
    }
    for (const input of before.inputs) nodes.add(input);
  }
  for (const before of nodes) searched.add(before);
}

/** Whether a node's function may call `Math.random()`. */
export async function mayDrawAt(node: GraphNode): Promise<boolean> {
  // It is handed tfjs, which seeds its random operators from Math.random().
  if (node.op === 'mapTensors') return true;
  // The other operators decide which elements there are, perhaps by what an earlier function drew.
  if (node.op !== 'map') await checkDrawsBefore(node);
  return (await attachmentsOf(node).fn?.mathRandomUse())?.possible ?? true;
}

type Step = () => IteratorResult<unknown> | Promise<IteratorResult<unknown>>;

/** Answers `Math.random()` inside the calls of a user's function, one call at a time. */
export class Draws implements RandomSource {
  #index = 0;
  #pass = 0;
  #count = 0;
  #elementKey = 0;
  #open = false;
  #isCurrent = false;
  #outer: RandomSource | undefined;

  /** With `follows`, also after the function has awaited. `onDraw` hears of each element that draws. */
  constructor(
    private readonly key: number,
    readonly follows: boolean,
    private readonly onDraw?: () => void,
  ) {}

  /** Starts on another element. */
  begin(index: number, pass: number): this {
    this.#index = index;
    this.#pass = pass;
    this.#count = 0;
    return this;
  }

  draw(): number | undefined {
    // A timer or a socket can outlast the call that made it.
    if (!this.#open) return undefined;
    if (this.#count === 0) {
      this.#elementKey = mix(mix(this.key, this.#pass), this.#index);
      this.onDraw?.();
    }
    // Downwards from -1, so that the context's `random`, which counts upwards, keeps its values.
    return uniform(this.#elementKey, -++this.#count);
  }

  /** `pause()` must come before the caller awaits, and `rest()` once the results of all its calls have settled. */
  call<A, B>(fn: (a: A, b: B) => unknown, a: A, b: B): unknown {
    if (!this.#isCurrent) {
      if (!this.#open && this.follows) startFollowing();
      this.#open = this.#isCurrent = true;
      this.#outer = swapSource(this);
    }
    return this.follows ? follow(this, fn, a, b) : fn(a, b);
  }

  pause(): void {
    if (this.#isCurrent) swapSource(this.#outer);
    this.#isCurrent = false;
  }

  rest(): void {
    this.pause();
    if (this.#open && this.follows) stopFollowing();
    this.#open = false;
  }

  /** Calls a function that gives an iterable, whose steps then draw from here too, as a generator's body runs in them. */
  callForItems(work: () => unknown): unknown {
    const result = this.#callOnce(work);
    if (!this.follows) return result;
    return isThenable(result) ? result.then((items) => this.#itemsOf(items)) : this.#itemsOf(result);
  }

  #callOnce(work: () => unknown): unknown {
    let result: unknown;
    try {
      result = this.call(work, undefined, undefined);
      return isThenable(result) ? Promise.resolve(result).finally(() => this.rest()) : result;
    } finally {
      if (isThenable(result)) this.pause();
      else this.rest();
    }
  }

  #itemsOf(items: unknown): unknown {
    if (typeof items !== 'object' || items === null || Array.isArray(items) || graphOf(items)) return items;
    const protocol = [Symbol.asyncIterator, Symbol.iterator].find((symbol) => symbol in items);
    if (!protocol) return items;
    const open = (): object => {
      const iterator = this.#callOnce(() => (items as Record<symbol, () => unknown>)[protocol]()) as {
        next: Step;
        return?: Step;
      };
      return {
        next: () =>
          protocol === Symbol.iterator
            ? this.#step(iterator as Iterator<unknown>)
            : this.#callOnce(() => iterator.next()),
        return: () => iterator.return?.() ?? { done: true },
      };
    };
    return { [protocol]: open };
  }

  /** A synchronous iterator may give promises. */
  #step(iterator: Iterator<unknown>): IteratorResult<unknown> {
    const step = { done: false, value: undefined as unknown };
    step.value = this.#callOnce(() => {
      const next = iterator.next();
      step.done = next.done === true;
      return next.value as unknown;
    });
    return step;
  }
}
