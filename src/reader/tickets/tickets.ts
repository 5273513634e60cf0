import { Block, type Checkpoint } from '../../engine/blocks/block';
import { plan } from '../../engine/plan/plan';
import type { Run, SplitStage } from '../../engine/plan/stage';
import { asReferences, type ReferenceBlock } from '../../engine/references/reference-block';
import { sourcePositions } from '../../engine/run/read';
import type { Missing, Split } from '../../rpc/protocol';
import type { Peer } from '../roster';
import { byLoad } from '../splits/placement';
import type { Rank } from '../splits/workload';
import { HeldChunk } from './chunks';
import { rankByKey } from './homes';
import type { Locations } from './locations';

const MAX_LOOK_UPS = 16;

/** The worker that holds most of some elements. */
export function mainHolderOf(block: ReferenceBlock): { holder?: Peer; share: number; computes: boolean } {
  const bytesByHolder = new Map<Peer | undefined, number>();
  let computes = false;
  block.walk((origin, _start, length) => {
    if (origin instanceof HeldChunk)
      bytesByHolder.set(origin.holder, (bytesByHolder.get(origin.holder) ?? 0) + length * origin.bytesPerRow);
    else computes ||= origin.kind === 'indexed' || (origin.kind === 'applied' && origin.computes);
  });
  const [holder, bytes = 0] = [...bytesByHolder].sort((a, b) => b[1] - a[1]).at(0) ?? [];
  return { holder, share: bytes / Math.max(1, block.bytes), computes };
}

/** Some consecutive planned elements, for a worker to make. */
export class Ticket {
  readonly #block: ReferenceBlock;
  readonly #checkpoints: [offset: number, checkpoint: Checkpoint][] = [];
  #main: ReturnType<typeof mainHolderOf> | undefined;
  /** The worker for which its chunks were last held again. */
  #recoveredFor: Peer | undefined;

  /** `first` is the number of its first element. */
  constructor(
    readonly first: number,
    parts: Block[],
  ) {
    this.#block = asReferences(Block.concat(parts));
    let offset = 0;
    for (const { checkpoint, length } of parts) this.#checkpoints.push([(offset += length) - length, checkpoint]);
  }

  get length(): number {
    return this.#block.length;
  }

  /** Of what workers hold for it. */
  get bytes(): number {
    return this.#block.bytes;
  }

  get main(): ReturnType<typeof mainHolderOf> {
    return (this.#main ??= mainHolderOf(this.#block));
  }

  /** The place of the element with this number. */
  checkpointAt(number: number): Checkpoint {
    const at = number - this.first;
    const [offset, [state, skip]] = this.#checkpoints.findLast(([start]) => start <= at) ?? this.#checkpoints[0];
    return [state, skip + at - offset];
  }

  part({ start, end }: Pick<Split, 'start' | 'end'>): ReferenceBlock {
    return this.#block.slice(start - this.first, end - this.first);
  }

  /**
   * It runs where its elements are, unless that worker is full and the work is worth the move; then `otherwise` chooses.
   * Readers that share it cannot go by their own loads, and go by `home`.
   */
  rank(home?: number, otherwise = byLoad): Rank {
    const { holder, share, computes } = this.main;
    const suits = (peer: Peer, load: number): boolean => {
      if (this.#recoveredFor) return peer === this.#recoveredFor;
      if (home !== undefined) return peer === holder && !computes;
      return peer === holder && (computes ? load < 1 && share > 1 / 2 : share > 1 / 3 || load < 1);
    };
    const rest = home === undefined ? otherwise : rankByKey(home);
    return (peer, load) => (suits(peer, load) ? 0 : (1 + rest(peer, load)) / 2);
  }

  async recover(locations: Locations, peer: Peer, missing: Missing): Promise<void> {
    this.#recoveredFor = peer;
    await locations.recover(this.#block, peer, missing);
  }

  drop(): void {
    this.#block.drop();
  }

  /** The first source positions that some of its elements come from. */
  async positionsOf(start: number, end: number, run: Run): Promise<number[]> {
    const lookUps: (() => Promise<number[]>)[] = [];
    const sources = new Set<unknown>();
    this.part({ start, end }).walk((origin, first, length) => {
      if (origin.kind === 'indexed') {
        const stage = plan(origin.node) as SplitStage;
        lookUps.push(() =>
          sourcePositions(stage, first, first + length, { ...run, holders: undefined, keys: origin.keys }),
        );
      } else if (origin instanceof HeldChunk && !sources.has(origin.source)) {
        sources.add(origin.source);
        lookUps.push(origin.source.positions);
      }
    });
    return (await Promise.all(lookUps.slice(0, MAX_LOOK_UPS).map((lookUp) => lookUp()))).flat();
  }
}
