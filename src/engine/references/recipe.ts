import { NDArray } from '../../element/ndarray';
import type { GraphNode } from '../../graph/node';
import type { Keys } from '../../rpc/protocol';
import { lastAtMost } from '../../sources/source';
import type { Detail } from '../plan/stage';
import { type Applied, type Choice, type Held, type Origin, Runs } from './reference-block';

/** Some rows of a held chunk, by pairs of a start and a length. With no `worker`, no holder is known. */
export interface HeldPart {
  key: string;
  worker?: { id: string; address: string };
  rows: NDArray<'uint32'>;
}

/** A node is named by its place in the manifest, and an input by its place in the recipe. */
export type Part =
  | HeldPart
  | { indexed: number; keys: Keys; positions: NDArray<'float64'> }
  | { numbers: NDArray<'float64'> }
  | { kernel: number; keys: Keys; detail: Detail; inputs: number[] };

/** One stream of elements. */
export interface Mix {
  parts: Part[];
  /** Pairs of a part and how many elements it gives next. Without it, the parts follow each other. */
  order?: NDArray<'uint32'>;
}

/** How a worker makes some elements: those of the first mix. It travels as a frame, which could not nest as deep as a pipeline. */
export type Recipe = Mix[];

/** Where rows [first, first + length) of a held origin are. */
export interface Segment extends Pick<HeldPart, 'key' | 'worker'> {
  first: number;
  length: number;
}

export interface Cookbook {
  placeOf(node: GraphNode): number;
  /** In order. Together they have all of the origin's rows. */
  segmentsOf(held: Held): readonly Segment[];
}

/** Pairs of a start and a length. */
class Ranges {
  readonly pairs: number[] = [];

  add(start: number, length: number): void {
    const { pairs } = this;
    const last = pairs.length - 1;
    if (last > 0 && pairs[last - 1] + pairs[last] === start) pairs[last] += length;
    else pairs.push(start, length);
  }
}

/** The rows that one part gives. */
interface Draft {
  number: number;
  add(origin: Origin, start: number, length: number): void;
  /** `later` gives the place of the mix that some rows will have. */
  finish(later: (runs: Runs) => number): Part;
}

const asUint32 = (numbers: number[]): NDArray<'uint32'> =>
  new NDArray('uint32', [numbers.length], Uint32Array.from(numbers));
const asFloat64 = (numbers: number[]): NDArray<'float64'> =>
  new NDArray('float64', [numbers.length], Float64Array.from(numbers));

function ofRanges(number: number, finish: (pairs: number[]) => Part): Draft {
  const ranges = new Ranges();
  return { number, add: (_origin, start, length) => ranges.add(start, length), finish: () => finish(ranges.pairs) };
}

function ofKernel(number: number, { node, keys, detail, inputs, group }: Applied, book: Cookbook): Draft {
  const wanted = inputs.map(() => new Runs());
  return {
    number,
    add(origin, start, length) {
      (origin as Applied).inputs.forEach(({ runs }, at) =>
        wanted[at].addFrom(runs, start * group, (start + length) * group),
      );
    },
    finish: (later) => ({ kernel: book.placeOf(node), keys, detail, inputs: wanted.map(later) }),
  };
}

/** The kernel gets each row of its input once, and the choices in its detail. */
function ofChoices(number: number, { node, keys }: Applied, book: Cookbook): Draft {
  const [wanted, chosen, places] = [new Runs(), [] as Choice[], new Map<Origin, Map<number, number>>()];
  const placeOf = (runs: Runs, row: number): number => {
    const run = lastAtMost(runs.offsets, row);
    const [origin, start] = [runs.origins[run], runs.starts[run] + row - runs.offsets[run]];
    const own = places.get(origin) ?? new Map<number, number>();
    if (!own.has(start)) places.set(origin, own.set(start, wanted.add(origin, start, 1).length - 1));
    return own.get(start) as number;
  };
  return {
    number,
    add(origin, start, length) {
      const { inputs, choices = [] } = origin as Applied;
      for (const { rows, note } of choices.slice(start, start + length))
        chosen.push({ rows: rows.map((row) => placeOf(inputs[0].runs, row)), note });
    },
    finish: (later) => ({ kernel: book.placeOf(node), keys, detail: detailOf(chosen), inputs: [later(wanted)] }),
  };
}

/** For each output: its note, how many rows it takes, and those. */
export const detailOf = (choices: readonly Choice[]): number[] =>
  choices.flatMap(({ rows, note }) => [note, rows.length].concat(rows));

export function choicesIn(detail: readonly number[]): Choice[] {
  const choices: Choice[] = [];
  for (let at = 0; at < detail.length; at += 2 + choices[choices.length - 1].rows.length)
    choices.push({ note: detail[at], rows: detail.slice(at + 2, at + 2 + detail[at + 1]) });
  return choices;
}

/** Origins with one name give one part, so that a kernel runs once for all its rows. */
function nameOfOrigin(origin: Exclude<Origin, Held>, book: Cookbook): string {
  if (origin.kind === 'numbers') return '';
  const made = origin.kind === 'applied' ? [origin.group, origin.detail] : [];
  return JSON.stringify([book.placeOf(origin.node), origin.keys, ...made]);
}

function mixOf(runs: Runs, book: Cookbook, later: (runs: Runs) => number): Mix {
  const drafts = new Map<string, Draft>();
  const known = new Map<Origin | Segment, Draft>();
  const order: number[] = [];
  const draftFor = (owner: Origin | Segment, name: () => string, make: (number: number) => Draft): Draft => {
    const text = name();
    const draft = drafts.get(text) ?? make(drafts.size);
    drafts.set(text, draft);
    known.set(owner, draft);
    return draft;
  };
  const add = (draft: Draft, origin: Origin, start: number, length: number): void => {
    draft.add(origin, start, length);
    if (order.at(-2) === draft.number) order[order.length - 1] += length;
    else order.push(draft.number, length);
  };
  const ofSegment = (segment: Segment): Draft =>
    draftFor(
      segment,
      () => `${segment.worker?.id ?? ''} ${segment.key}`,
      (number) => ofRanges(number, (pairs) => ({ key: segment.key, worker: segment.worker, rows: asUint32(pairs) })),
    );
  const ofOrigin = (origin: Exclude<Origin, Held>): Draft =>
    draftFor(
      origin,
      () => nameOfOrigin(origin, book),
      (number) => {
        if (origin.kind === 'applied') return (origin.choices ? ofChoices : ofKernel)(number, origin, book);
        return ofRanges(number, (pairs) =>
          origin.kind === 'numbers'
            ? { numbers: asFloat64(pairs) }
            : { indexed: book.placeOf(origin.node), keys: origin.keys, positions: asFloat64(pairs) },
        );
      },
    );

  runs.forEach((origin, start, length) => {
    if (origin.kind !== 'held') {
      add(known.get(origin) ?? ofOrigin(origin), origin, start, length);
      return;
    }
    let [at, left] = [start, length];
    for (const segment of book.segmentsOf(origin)) {
      const count = Math.min(left, segment.first + segment.length - at);
      if (count <= 0) continue;
      add(known.get(segment) ?? ofSegment(segment), origin, at - segment.first, count);
      [at, left] = [at + count, left - count];
    }
  });
  const parts = Array.from(drafts.values(), (draft) => draft.finish(later));
  return order.length > 2 * parts.length ? { parts, order: asUint32(order) } : { parts };
}

/** The recipe for just these rows. It depends only on which they are, and not on the blocks that they came in. */
export function recipeOf(runs: Runs, book: Cookbook): Recipe {
  const [recipe, wanted]: [Recipe, Runs[]] = [[], [runs]];
  for (const rows of wanted) recipe.push(mixOf(rows, book, (input) => wanted.push(input) - 1));
  return recipe;
}

export const heldPartsOf = (recipe: Recipe): HeldPart[] =>
  recipe.flatMap(({ parts }) => parts.filter((part) => 'rows' in part));
