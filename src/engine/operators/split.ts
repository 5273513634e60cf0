import { attachmentsOf, type GraphNode, type NodeOf } from '../../graph/node';
import { countBefore } from '../../graph/walk';
import type { Block } from '../blocks/block';
import { failureOf, FILTERED, type Gap } from '../blocks/gap';
import type { Indexed, Operator } from '../plan/stage';
import { hashText, mix, uniform } from '../random/keys';
import { keyHashOf, placeHashOf, sourceOf } from '../random/split-draws';
import { thinning } from './filter';

/** Gives each hash its place in [0, 1). A split of a part draws anew, or its shares would be off. */
export function splitDraw(input: GraphNode, seed: number): (hash: number) => number {
  const isSplit = ({ op }: GraphNode): number => (op === 'split' ? 1 : 0);
  const key = mix(mix(seed, hashText('split')), countBefore(input, 'operator split', isSplit) + isSplit(input));
  return (hash) => uniform(key, hash);
}

/** With a list of its members, a part is as its input: counted, indexed, and reading nothing of the other parts. */
function listedPart(input: Indexed, members: NonNullable<NodeOf<'split'>['data']>, count: number): Indexed {
  return {
    ...input,
    units: count,
    cardinality: count,
    async *gather({ index, pass }, run) {
      const { data } = await members.load();
      yield* input.gather({ index: index.map((at) => data[at]), pass }, run);
    },
  };
}

export const split: Operator<'split'> = (node, [input]) => {
  const { from, to, seed, key, count } = node.args;
  if (node.data && input.kind === 'indexed') return listedPart(input, node.data, count ?? 0);

  const draw = splitDraw(input.node, seed);
  const gapFor = (hash: number): Gap | undefined => {
    const drawn = draw(hash);
    return drawn >= from && drawn < to ? undefined : FILTERED;
  };
  const source = key === undefined ? sourceOf(input.node) : undefined;
  let placeHash: ((position: number) => number) | undefined;

  async function gapsOf(block: Block): Promise<(Gap | undefined)[]> {
    if (source) {
      const hash = (placeHash ??= placeHashOf(source, await attachmentsOf(source).data?.load()));
      // Damage may stand for the whole rest of a file, so every part hears of it.
      return Array.from(block.index, (position, at) => block.gaps?.[at] ?? gapFor(hash(position)));
    }
    return block.views().map((element, at) => {
      try {
        return block.gaps?.[at] ?? gapFor(keyHashOf(element, key ?? ''));
      } catch (error) {
        return failureOf(node, block.index[at], error);
      }
    });
  }

  return thinning(input, async function* (block) {
    const gaps = await gapsOf(block);
    yield gaps.some(Boolean) ? block.withContent(block.content, gaps) : block;
  });
};
