import type { NDArray } from '../../element/ndarray';
import type { Constant } from '../../graph/constant';
import { attachmentsOf, type GraphNode, type NodeOf } from '../../graph/node';
import { countBefore } from '../../graph/walk';
import type { Block } from '../blocks/block';
import { failureOf, FILTERED, type Gap } from '../blocks/gap';
import { defineOperator } from '../plan/operator';
import type { Indexed, Kernel } from '../plan/stage';
import { hashText, mix, uniform } from '../random/keys';
import { keyHashOf, placeHashOf, sourceOf } from '../random/split-draws';

declare module '../../graph/node' {
  interface Operators {
    /** The elements whose draw is in [from, to). `data` lists their `count` positions, where those can be known ahead. */
    split: {
      args: { from: number; to: number; seed: number; key?: string; names?: string; count?: number };
      data?: Constant<NDArray<'uint32'>>;
    };
  }
}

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

function kernel(node: NodeOf<'split'>): Kernel {
  const [{ from, to, seed, key }, [input]] = [node.args, node.inputs];
  const draw = splitDraw(input, seed);
  const gapFor = (hash: number): Gap | undefined => {
    const drawn = draw(hash);
    return drawn >= from && drawn < to ? undefined : FILTERED;
  };
  const source = key === undefined ? sourceOf(input) : undefined;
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

  return async function* ([blocks]) {
    for await (const block of blocks) {
      const gaps = await gapsOf(block);
      yield gaps.some(Boolean) ? block.withGaps(gaps) : block;
    }
  };
}

defineOperator('split', {
  elements: 'filters',
  holes: 'silent',
  kernel,
  plan: ({ args, data }, [input]) =>
    data && input.kind === 'indexed' ? listedPart(input, data, args.count ?? 0) : undefined,
});
