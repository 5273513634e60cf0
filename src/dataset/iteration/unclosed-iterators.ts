import type { Element } from '../../element/types';
import { FeedError, hasCode } from '../../errors';
import type { GraphNode } from '../../graph/node';
import { isService, nodesOf } from '../../graph/walk';
import type { Epochs } from '../../tfjs/dataset';
import { DrawnSeed } from './drawn-seed';
import { DatasetIterator, type Progress } from './iterator';
import { type IteratorState, loadState, type Position } from './saved-state';

type Result = IteratorResult<Element, undefined>;

function positionIn(state: IteratorState, root: GraphNode): Position {
  try {
    return loadState(state, root);
  } catch (cause) {
    throw new FeedError(
      'FAILED_PRECONDITION',
      'This iterator gave up its job when later ones of its dataset began, and cannot resume, as the values that its ' +
        'functions use have changed since. Read it to its end before changing them, or give it a dataset of its own',
      { cause },
    );
  }
}

/** One `toTfjs()`. */
interface Owner {
  /** The iterator that was read last. */
  latest?: Unclosed;
}

/** One epoch, for a reader that may go away without a word. */
class Unclosed implements AsyncIterator<Element, undefined> {
  /** Undefined while it is suspended, and once it has been cut short. */
  #elements: DatasetIterator<Element> | undefined;
  #state: IteratorState | undefined;
  #started: Promise<unknown> | undefined;
  #reads = 0;
  ended = false;
  readonly #suspends: boolean;

  /** `open` are the dataset's iterators that have begun, from the one that was read longest ago. */
  constructor(
    private readonly root: GraphNode,
    progress: Progress,
    private readonly open: Set<Unclosed>,
    private readonly owner: Owner,
    position: Position | undefined,
  ) {
    // Only a job is worth it, and a generator may give other values when it is run again.
    const nodes = nodesOf(root);
    this.#suspends = nodes.some(isService) && !nodes.some(({ op }) => op === 'generator');
    this.#elements = new DatasetIterator(root, progress, { position, maySave: true });
  }

  async next(): Promise<Result> {
    this.#reads++;
    try {
      await (this.#started ??= this.#makeRoom());
      this.#elements ??= this.#resume();
      this.open.delete(this);
      this.open.add(this);
      this.owner.latest = this;
      const result = await this.#elements.next();
      this.ended = result.done === true;
      if (result.done) this.open.delete(this);
      return result;
    } catch (error) {
      this.open.delete(this);
      throw error;
    } finally {
      this.#reads--;
    }
  }

  state(): IteratorState | undefined {
    return this.#elements?.state() ?? this.#state;
  }

  async return(): Promise<Result> {
    this.open.delete(this);
    await this.#elements?.return();
    return { done: true, value: undefined };
  }

  /**
   * Training and validation may take turns, so the iterator that was read last is spared. Only a new one makes room:
   * any number can then be read in turn, and each is suspended no more often than another begins.
   */
  #makeRoom(): Promise<unknown> {
    const all = [...this.open];
    const lastOwn = all.findLast(({ owner }) => owner === this.owner);
    const idle = all.slice(0, -1).filter((other) => other.#reads === 0);
    return Promise.all(idle.map((other) => other.#giveWay(other.owner === this.owner && other !== lastOwn)));
  }

  async #giveWay(evenForGood: boolean): Promise<void> {
    try {
      this.#state = this.#suspends ? this.#elements?.state() : undefined;
    } catch (error) {
      if (!hasCode(error, 'FAILED_PRECONDITION')) throw error;
    }
    if (!this.#state && !evenForGood) return;
    const closing = this.return();
    this.#elements = undefined;
    await closing;
  }

  #resume(): DatasetIterator<Element> {
    if (!this.#state) {
      throw new FeedError(
        'FAILED_PRECONDITION',
        'This iterator was closed, because two later ones of the same toTfjs() have been read since it was, and it ' +
          'cannot be resumed. Call toTfjs() once for each use that goes on at the same time',
      );
    }
    const position = positionIn(this.#state, this.root);
    this.#state = undefined;
    // The dataset has gone on to later epochs, and must not be set back.
    return new DatasetIterator(this.root, { nextEpoch: 0, drawn: new DrawnSeed() }, { position, maySave: true });
  }
}

const openByDataset = new WeakMap<Progress, Set<Unclosed>>();

/**
 * Opens iterators for tfjs, which never closes one. Those that it seems to have left give up their jobs. The first that
 * is read goes on from `resume`.
 */
export function unclosedIterators(root: GraphNode, progress: Progress, resume: unknown): Epochs<IteratorState> {
  const open = openByDataset.get(progress) ?? new Set();
  openByDataset.set(progress, open);
  const owner: Owner = {};
  const first = resume === undefined ? undefined : loadState(resume, root, 'toTfjs()');
  // fitDataset() opens an iterator that it never reads, before the one for its first epoch.
  const position = (): Position | undefined => (owner.latest ? undefined : first);
  return {
    open: () => new Unclosed(root, progress, open, owner, position()),
    state() {
      const { latest } = owner;
      // Between epochs it names the next one, which is the one that a resumed fitDataset() begins with.
      const inEpoch = latest?.ended ? undefined : latest?.state();
      return inEpoch ?? new DatasetIterator(root, progress, { position: position() }).state();
    },
  };
}
