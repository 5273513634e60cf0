import { NDArray } from '../../element/ndarray';
import { isTensor } from '../../element/snapshot';
import { invalid } from '../../errors';
import type { Block, Blocks } from '../blocks/block';
import { FILTERED, type Gap } from '../blocks/gap';
import { changeBlocks, withoutHoles } from '../blocks/streams';
import { expanding, wrap } from '../plan/compose';
import type { Operator, Run, Stage, StageBody } from '../plan/stage';
import { Invoker } from '../run/invoke';

/** An operator that turns elements into holes. They stay until splits are merged, so it can run on any split. */
export function thinning(input: Stage, punch: (block: Block, run: Run) => Blocks): StageBody {
  if (input.kind === 'gathered') {
    return expanding(input, (block, run) => changeBlocks(punch(block, run), (part) => withoutHoles(part, run)));
  }
  const stage = wrap(input, async function* (read, run) {
    for await (const block of read(run)) yield* punch(block, run);
  });
  return {
    ...stage,
    cardinality: input.cardinality === 0 ? 0 : null,
    ...(stage.kind === 'indexed' && { sparse: true }),
  };
}

function toVerdict(result: unknown): boolean {
  // These would always count as true.
  if (result instanceof NDArray || ArrayBuffer.isView(result) || isTensor(result))
    throw invalid('a boolean', "the function's result", result);
  return Boolean(result);
}

export const filter: Operator<'filter'> = (node, [input]) => {
  const invoker = new Invoker(node, node.fn, true, ({ host }) => host.onRandomFilter?.(node));
  return thinning(input, async function* (block, run) {
    for await (const [inputs, verdicts] of invoker.results(block, run, toVerdict)) {
      const gaps = verdicts.views().map((keep, at) => verdicts.gaps?.[at] ?? (keep ? undefined : FILTERED));
      yield gaps.some(Boolean) ? inputs.withContent(inputs.content, gaps) : inputs;
    }
  });
};

const forgive = (gap: Gap | undefined): Gap | undefined =>
  gap?.kind === 'failed' ? { kind: 'hole', error: gap.error } : gap;

export const ignoreErrors: Operator<'ignoreErrors'> = (_node, [input]) =>
  // eslint-disable-next-line @typescript-eslint/require-await -- Blocks are always asynchronous.
  thinning(input, async function* (block) {
    yield block.gaps ? block.withContent(block.content, block.gaps.map(forgive)) : block;
  });
