import type { Split } from '../../rpc/protocol';
import { BLOCK_ROWS, type Blocks, countFrom } from '../blocks/block';
import { changeBlocks, skipRows, withoutSilentHoles } from '../blocks/streams';
import { cycleOf, type Indexed, isDense, type Run, type SplitStage, type Streamed } from '../plan/stage';
import { countThrough, stageAfter, through } from '../plan/steps';

/** Steps grow from `firstStep`, so that a reader who wants little causes little work. */
export async function* readIndexed(
  stage: Indexed,
  start: number,
  end: number,
  run: Run,
  firstStep = BLOCK_ROWS,
): Blocks {
  for (let at = start, step = firstStep; at < end; at += step, step = Math.min(4 * step, BLOCK_ROWS)) {
    const length = Math.min(step, end - at);
    yield* stage.gather({ index: countFrom(at, length), pass: new Float64Array(length).fill(run.keys.pass) }, run);
  }
}

/** What units [start, end) give, one unit after another. */
export function readUnits(stage: Indexed | Streamed, start: number, end: number, run: Run): Blocks {
  return stage.kind === 'indexed' ? readIndexed(stage, start, end, run) : stage.read(start, end, run);
}

function readRows(stage: SplitStage, { start, end, skip }: Split, run: Run, onRows?: (count: number) => void): Blocks {
  const jump = isDense(stage) ? Math.min(skip, end - start) : 0;
  onRows?.(jump);
  // In a cycle, a hole still takes its turn.
  const keepsHoles = cycleOf(stage) !== undefined;
  const blocks = changeBlocks(readUnits(stage, start + jump, end, run), (block) => {
    const kept = keepsHoles ? block : withoutSilentHoles(block);
    onRows?.(kept?.length ?? 0);
    return kept;
  });
  return skip > jump ? skipRows(blocks, skip - jump) : blocks;
}

/** A split's elements, which are the same wherever it runs. `onRows` hears of all of them, the skipped ones too. */
export function readSplit(stage: SplitStage, split: Split, run: Run, onRows?: (count: number) => void): Blocks {
  if (split.skip === 0) return readRows(stage, split, run, onRows);
  // Steps that change no count need not run on what is skipped.
  const late = stage.late();
  const counting = cycleOf(stage) ? 0 : countThrough(late.steps, ({ holes }) => holes === 'silent');
  const counted = stageAfter(late, counting) as SplitStage;
  return through(late.steps.slice(counting), (inner) => readRows(counted, split, inner, onRows), run);
}

class Probed extends Error {
  constructor(readonly index: Float64Array) {
    super('Probed');
  }
}

/** The first source positions that some units read. It runs no user's function. */
export async function sourcePositions(stage: SplitStage, start: number, end: number, run: Run): Promise<number[]> {
  const probe = (index: Float64Array): never => {
    throw new Probed(index);
  };
  try {
    await readUnits(stage, start, end, { ...run, probe }).next();
  } catch (error) {
    if (error instanceof Probed) return Array.from(error.index);
  }
  return [];
}
