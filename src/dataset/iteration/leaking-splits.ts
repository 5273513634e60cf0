import { FeedError } from '../../errors';
import { type GraphNode, type NodeOf, traitsOf } from '../../graph/node';
import { pinsItsSeed } from '../../graph/walk';

// Refuses the ways of dividing a dataset whose parts overlap from one epoch to the next. One part alone is harmless,
// so this remembers which have been read.

const USE_SPLIT = 'Use split({ train: 0.9, validation: 0.1 })';

/** Shuffles whose user has asked for a new order in each epoch. That cannot be in `args`, which states depend on. */
export const knowinglyReshuffled = new WeakSet<GraphNode>();

/** How a part is read, as the operators after it decide. */
interface Reading {
  /** A cache reads its input as it is in the first epoch. */
  cached: boolean;
  seed?: number;
}

/** Parts that draw anew in each epoch agree with no other, not even one that is read in the same way. */
const VARYING = 'varying';

/** The shuffles that decide a node's order. A cache fixes those before it, and a repeated stream is not divided. */
const shufflesByNode = new WeakMap<GraphNode, { reshuffles: boolean; needsSeed: boolean }>();

function shufflesOf(node: GraphNode): { reshuffles: boolean; needsSeed: boolean } {
  let found = shufflesByNode.get(node);
  if (!found) {
    const before = node.op === 'repeat' ? [] : node.inputs.map(shufflesOf);
    const reshuffles = node.op === 'shuffle' && node.args.reshuffleEachIteration && !knowinglyReshuffled.has(node);
    found = {
      reshuffles: reshuffles || (node.op !== 'cache' && before.some((input) => input.reshuffles)),
      needsSeed:
        !(node.op === 'options' && node.args.seed !== undefined) &&
        (pinsItsSeed(node) || before.some((input) => input.needsSeed)),
    };
    shufflesByNode.set(node, found);
  }
  return found;
}

/** For each dataset that has been cut, and each order that it was read in, the extremes of the ranges that were read. */
const cutsByNode = new WeakMap<GraphNode, Map<string, { firstEnd: number; lastStart: number }>>();

const shufflesByInput = new WeakMap<GraphNode, Map<string, GraphNode>>();

/** A shuffle that is written twice with one seed is meant as one. */
function firstAlike(node: GraphNode): GraphNode {
  if (node.op !== 'shuffle' || node.args.seed === undefined) return node;
  const known = shufflesByInput.get(node.inputs[0]) ?? new Map<string, GraphNode>();
  const args = JSON.stringify(node.args);
  const first = known.get(args) ?? node;
  shufflesByInput.set(node.inputs[0], known.set(args, first));
  return first;
}

function checkCut(whole: GraphNode, [start, end]: Range, { cached, seed }: Reading): void {
  const { reshuffles, needsSeed } = shufflesOf(whole);
  if (start >= end || !(reshuffles || needsSeed)) return;
  const order = reshuffles && !cached ? VARYING : String(seed ?? 0);
  const cuts = cutsByNode.get(firstAlike(whole)) ?? new Map<string, { firstEnd: number; lastStart: number }>();
  for (const [other, { firstEnd, lastStart }] of cuts) {
    if ((other === order && order !== VARYING) || (firstEnd > start && lastStart < end)) continue;
    const [cause, fix] = [order, other].includes(VARYING)
      ? [
          'gives a new order in each epoch',
          'or shuffle({ reshuffleEachIteration: false }). If the parts may overlap, pass reshuffleEachIteration: true',
        ]
      : ['gets another seed from withOptions() in each part', 'or give the shuffle() a seed'];
    throw new FeedError(
      'FAILED_PRECONDITION',
      `take() and skip() divide a shuffle() that ${cause}, so validation rows would be trained on. ${USE_SPLIT}, ${fix}`,
    );
  }
  const { firstEnd = end, lastStart = start } = cuts.get(order) ?? {};
  cuts.set(order, { firstEnd: Math.min(firstEnd, end), lastStart: Math.max(lastStart, start) });
  cutsByNode.set(firstAlike(whole), cuts);
}

type Range = [start: number, end: number];

const isOneToOne = (node: GraphNode): boolean => traitsOf(node).elements === 'one-to-one';

function rangeInInput(node: GraphNode, range: Range | undefined): Range | undefined {
  const [start, end] = range ?? [0, Infinity];
  if (node.op === 'take') return [start, Math.min(end, node.args.count)];
  if (node.op === 'skip') return [start + node.args.count, end + node.args.count];
  return isOneToOne(node) ? range : undefined;
}

/** The dataset whose elements a filter chooses among. */
function wholeOf(node: GraphNode): GraphNode {
  const [input] = node.inputs;
  return isOneToOne(input) || input.op === 'shuffle' ? wholeOf(input) : input;
}

/** For each dataset, the first random filter of it that was read. */
const filtersByNode = new WeakMap<GraphNode, NodeOf<'filter'>>();

/** Watches one reading of a pipeline. It refuses `take` and `skip` when it is made. */
export class LeakGuard {
  readonly #filters = new Set<GraphNode>();
  readonly #unchecked = new Set<GraphNode>();
  readonly #checked = new Set<GraphNode>();

  constructor(root: GraphNode) {
    const visited = new Map<GraphNode, Set<string>>();
    const visit = (node: GraphNode, reading: Reading, range?: Range): void => {
      const ways = visited.get(node) ?? new Set();
      const way = JSON.stringify([reading, range]);
      if (ways.has(way)) return;
      visited.set(node, ways.add(way));

      const inner = rangeInInput(node, range);
      if (range && !inner) checkCut(node, range, reading);
      if (node.op === 'filter') this.#filters.add(node);
      const seed = reading.seed ?? (node.op === 'options' ? node.args.seed : undefined);
      for (const input of node.inputs) visit(input, { cached: reading.cached || node.op === 'cache', seed }, inner);
    };
    visit(root, { cached: false });
  }

  /** Only running a filter tells whether it draws. */
  onRandomFilter(node: GraphNode): void {
    if (!this.#checked.has(node) && this.#filters.has(node)) this.#unchecked.add(node);
  }

  /** Call it before elements are given out. */
  checkFilters(): void {
    for (const node of this.#unchecked) {
      this.#checkFilter(node as NodeOf<'filter'>);
      this.#unchecked.delete(node);
      this.#checked.add(node);
    }
  }

  #checkFilter(node: NodeOf<'filter'>): void {
    const first = filtersByNode.get(wholeOf(node)) ?? node;
    filtersByNode.set(wholeOf(node), first);
    // Filters in one pipeline feed one model, and equal ones choose one part.
    if (this.#filters.has(first) || first.fn.identity() === node.fn.identity()) return;
    throw new FeedError(
      'FAILED_PRECONDITION',
      'Two random filter()s divide one dataset, and their draws do not keep the parts apart, so validation rows would ' +
        `be trained on. ${USE_SPLIT}. If the parts may overlap, build the dataset once for each`,
    );
  }
}
