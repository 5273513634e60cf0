import { singleColumn } from '../../element/columns';
import { OWN_BUFFER_BYTES } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { invalid } from '../../errors';
import type { GraphNode } from '../../graph/node';
import { plainKeys } from '../../rpc/protocol';
import { Block, BLOCK_BYTES, BLOCK_ROWS, type Blocks } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { streamOf } from '../blocks/streams';
import { weave } from '../blocks/weave';
import { plan } from '../plan/plan';
import { breathe, type Run } from '../plan/stage';
import { timed } from '../run/timed';
import type { HeldPart, Part, Recipe } from './recipe';

/** A recipe, with what it names. */
export interface Ingredients {
  recipe: Recipe;
  nodes: readonly GraphNode[];
  /** It is called once for each part. */
  open(part: HeldPart): Block;
}

/** The numbers in some pairs of a start and a length, a block's worth at a time. */
function* numbersIn(pairs: Float64Array): Generator<Float64Array> {
  let numbers: number[] = [];
  for (let pair = 0; pair < pairs.length; pair += 2) {
    for (let at = 0; at < pairs[pair + 1]; at++) {
      if (numbers.push(pairs[pair] + at) < BLOCK_ROWS) continue;
      yield Float64Array.from(numbers);
      numbers = [];
    }
  }
  if (numbers.length > 0) yield Float64Array.from(numbers);
}

const badNode = (place: number): Error => invalid('a node that can make elements', 'a part of a recipe', place);

async function* followLeaf(part: Exclude<Part, { kernel: number }>, ingredients: Ingredients, run: Run): Blocks {
  if ('rows' in part) {
    yield ingredients.open(part);
  } else if ('numbers' in part) {
    for (const index of numbersIn(part.numbers.data)) {
      const column = singleColumn(new NDArray('float64', [index.length], index), true);
      yield* streamOf(new Block(column, { index, pass: index }));
    }
  } else {
    const node = ingredients.nodes.at(part.indexed);
    const stage = node && plan(node);
    if (stage?.kind !== 'indexed') throw badNode(part.indexed);
    const inner = { ...run, keys: plainKeys(part.keys) };
    for (const index of numbersIn(part.positions.data))
      yield* stage.gather({ index, pass: new Float64Array(index.length).fill(inner.keys.pass) }, inner);
  }
}

function followPart(part: Part, ingredients: Ingredients, run: Run): Blocks {
  if (!('kernel' in part)) return followLeaf(part, ingredients, run);
  const node = ingredients.nodes.at(part.kernel);
  const kernel = node && plan(node).kernel;
  if (!kernel) throw badNode(part.kernel);
  const size = node.op === 'batch' && typeof part.detail === 'number' ? part.detail : undefined;
  const batched = size === undefined ? run.batched : { node: node.inputs[0], size };
  return timed(node, { ...run, keys: plainKeys(part.keys), batched }, (inner) =>
    kernel(
      part.inputs.map((input) => followRecipe(ingredients, inner, input)),
      inner,
      part.detail,
    ),
  );
}

function inOrder(streams: Blocks[], order: Uint32Array, run: Run): Blocks {
  const readers = streams.map((stream) => new BlockReader(stream));
  return reading(readers, async function* () {
    for (let pair = 0, left = order[1]; pair < order.length;) {
      const first = readers[order[pair]];
      if (!(await first.fill())) throw invalid('as many elements as its order names', 'a part of a recipe', pair / 2);
      // Copying large elements together would cost more than a block for each.
      const large = first.bytesPerRow >= OWN_BUFFER_BYTES;
      const [sides, taken] = [[] as number[], new Map<number, number>()];
      for (let bytes = 0; pair < order.length && bytes < BLOCK_BYTES && sides.length < BLOCK_ROWS;) {
        const [side, reader] = [order[pair], readers[order[pair]]];
        if (reader.run === 0 && !large) await reader.fill();
        const before = taken.get(side) ?? 0;
        const count = Math.min(left, reader.run - before);
        if (count === 0 || (reader !== first && (large || reader.bytesPerRow >= OWN_BUFFER_BYTES))) break;
        for (let row = 0; row < count; row++) sides.push(side);
        taken.set(side, before + count);
        bytes += count * reader.bytesPerRow;
        if ((left -= count) === 0) left = order[(pair += 2) + 1];
      }
      yield weave(readers, sides);
      await breathe(run);
    }
  });
}

async function* inTurn(parts: Part[], ingredients: Ingredients, run: Run): Blocks {
  for (const part of parts) yield* followPart(part, ingredients, run);
}

/** Makes the elements of one of a recipe's mixes. */
export function followRecipe(ingredients: Ingredients, run: Run, mix = 0): Blocks {
  const { parts, order } = ingredients.recipe[mix];
  if (!order) return parts.length === 1 ? followPart(parts[0], ingredients, run) : inTurn(parts, ingredients, run);
  return inOrder(
    parts.map((part) => followPart(part, ingredients, run)),
    order.data,
    run,
  );
}
