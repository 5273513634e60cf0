import type { GraphNode } from '../../graph/node';
import type { Block, Blocks } from '../blocks/block';
import type { Run, StageBody } from '../plan/stage';
import type { Meter, Profile } from './profile';

/** A generator in its place would cost several promises for each block. */
class TimedBlocks implements Blocks {
  constructor(
    private readonly blocks: Blocks,
    private readonly profile: Profile,
    private readonly meter: Meter,
    private readonly caller: Meter | undefined,
  ) {}

  readonly #handOver = (result: IteratorResult<Block, void>): IteratorResult<Block, void> => {
    this.profile.charge(this.meter);
    return result;
  };

  next(): Promise<IteratorResult<Block, void>> {
    this.profile.charge(this.caller);
    return this.blocks.next().then(this.#handOver);
  }

  return(): Promise<IteratorResult<Block, void>> {
    return this.blocks.return();
  }

  throw(error: unknown): Promise<IteratorResult<Block, void>> {
    return this.blocks.throw(error);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}

/** `batch` asks its input once for each batch, and copying the run each time would cost more than the timing. */
const innerRuns = new WeakMap<Run, Run>();

/** Counts the making of some blocks as a node's time. */
export function timed(node: GraphNode, run: Run, read: (run: Run) => Blocks): Blocks {
  const { profile } = run.host;
  const meter = profile?.meters.get(node);
  if (!profile || !meter) return read(run);
  let inner = innerRuns.get(run);
  if (inner?.meter !== meter) innerRuns.set(run, (inner = { ...run, meter }));
  return new TimedBlocks(read(inner), profile, meter, run.meter);
}

export function timedStage(node: GraphNode, body: StageBody): StageBody {
  switch (body.kind) {
    case 'indexed':
      return { ...body, gather: (positions, run) => timed(node, run, (inner) => body.gather(positions, inner)) };
    case 'streamed':
      return { ...body, read: (start, end, run) => timed(node, run, (inner) => body.read(start, end, inner)) };
    case 'gathered':
      return { ...body, open: (run, checkpoint) => timed(node, run, (inner) => body.open(inner, checkpoint)) };
  }
}
