import type { Origin, ReferenceBlock } from '../../engine/references/reference-block';
import type { GraphNode } from '../../graph/node';
import { hasFunctions, nodesOf } from '../../graph/walk';
import type { Job } from '../job';
import { MIXED_PASSES, type Repetition, repetitionOf } from '../splits/first-pass';
import { HeldChunk } from './chunks';

/** The stage whose units some rows come from, and the last of those units. */
function lastUnitOf(origin: Origin, start: number, length: number): [GraphNode, number] | undefined {
  if (origin.kind === 'indexed') return [origin.node, start + length - 1];
  const source = origin instanceof HeldChunk ? origin.source : undefined;
  return source?.stage && [source.stage, source.request.end - 1];
}

/** As `FirstPass` does for splits, it keeps an element that crashes workers from being on all of them at once. */
export class FirstPasses {
  readonly #stages = new Map<GraphNode, { repetition?: Repetition; first?: number; reached: number }>();

  /** Whether these elements begin one of the first passes of a `repeat()`, and so must wait for all before them. */
  begunBy(block: ReferenceBlock): boolean {
    let begins = false;
    block.walk((origin, start, length) => {
      const [node, unit = 0] = lastUnitOf(origin, start, length) ?? [];
      if (!node) return;
      let stage = this.#stages.get(node);
      if (!stage) this.#stages.set(node, (stage = { repetition: repetitionOf(node), reached: 0 }));
      if (!stage.repetition) return;
      const pass = Math.floor(unit / stage.repetition.passUnits);
      stage.first ??= stage.reached = pass;
      // An iteration may begin inside a pass, so the first whole one is the next.
      const provenAt = stage.first + 1 + (stage.repetition.mixed ? MIXED_PASSES : 1);
      begins ||= pass > stage.reached && stage.reached < provenAt;
      stage.reached = Math.max(stage.reached, pass);
    });
    return begins;
  }
}

/** The other readers of a shared job run ahead anyway. */
export function firstPassesOf({ args }: Job, node: GraphNode): FirstPasses | undefined {
  const repeats = nodesOf(node).some(({ op }) => op === 'repeat');
  return repeats && hasFunctions(node) && args.jobName === undefined ? new FirstPasses() : undefined;
}
