import type { FileTrace } from '../../util/files/trace';
import type { Run } from '../plan/stage';
import type { Block, Blocks } from './block';
import { type Gap, isHole } from './gap';

export async function* skipRows(blocks: Blocks, count: number): Blocks {
  let left = count;
  for await (const block of blocks) {
    if (left > 0) block.slice(0, Math.min(left, block.length)).drop();
    if (left < block.length) yield block.slice(left);
    left = Math.max(0, left - block.length);
  }
}

// eslint-disable-next-line @typescript-eslint/require-await -- Blocks are always asynchronous.
export async function* streamOf(...blocks: Block[]): Blocks {
  yield* blocks;
}

export async function* changeBlocks(blocks: Blocks, change: (block: Block) => Block | undefined): Blocks {
  for await (const block of blocks) {
    const changed = change(block);
    if (changed) yield changed;
  }
}

/** One stream after another. Each is asked for its first block while the `ahead` before it are still being read. */
export async function* overlapping<T>(items: readonly T[], open: (item: T) => Blocks, ahead: number): Blocks {
  const started: { blocks: Blocks; first: Promise<IteratorResult<Block, void>> }[] = [];
  try {
    for (let next = 0; next < items.length || started.length > 0; started.shift()) {
      while (next < items.length && started.length <= ahead) {
        const blocks = open(items[next++]);
        started.push({ blocks, first: blocks.next() });
        // It is thrown in its turn.
        started[started.length - 1].first.catch(() => undefined);
      }
      const first = await started[0].first;
      if (!first.done) yield first.value;
      yield* started[0].blocks;
    }
  } finally {
    for (const { blocks } of started) blocks.return().catch(() => undefined);
  }
}

export async function* tracedBy(trace: FileTrace, blocks: Blocks): Blocks {
  try {
    for (let next; !(next = await trace.run(() => blocks.next())).done;) yield next.value;
  } finally {
    await blocks.return();
  }
}

/** Undefined if nothing is left. */
export function withoutGaps(block: Block, drops: (gap: Gap) => boolean): Block | undefined {
  const { gaps } = block;
  if (!gaps) return block;
  const kept = new Float64Array(block.length);
  let count = 0;
  for (let at = 0; at < kept.length; at++) {
    const gap = gaps[at];
    if (gap === undefined || !drops(gap)) kept[count++] = at;
  }
  if (count === block.length) return block;
  if (count > 0) return block.only(kept.subarray(0, count));
  block.drop();
  return undefined;
}

/** Drops the holes that have no ignored error to report. */
export function withoutSilentHoles(block: Block): Block | undefined {
  return withoutGaps(block, (gap) => isHole(gap) && !gap.error);
}

/** Drops all holes, and reports the errors that they stand for. */
export function withoutHoles(block: Block, { host }: Run): Block | undefined {
  return withoutGaps(block, (gap) => {
    if (isHole(gap) && gap.error) host.onIgnored(gap.error);
    return isHole(gap);
  });
}
