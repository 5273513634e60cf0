import type { Block, Blocks } from '../../engine/blocks/block';
import { BlockReader } from '../../engine/blocks/block-reader';
import { finiteUnderCoordination } from '../../engine/plan/validate';
import { FeedError } from '../../errors';
import type { Wire } from '../../rpc/protocol';

interface Round {
  elements: Promise<Block>;
  bytes: number;
  served: Set<number>;
}

/** Coordinated reads: one pass over a pipeline, dealt out in rounds of one element for each consumer. */
export class Rounds {
  readonly #reader: BlockReader;
  readonly #rounds = new Map<number, Round>();
  readonly #departed = new Set<number>();
  #firstRound = 0;
  #latest: Promise<unknown> = Promise.resolve();

  constructor(
    blocks: Blocks,
    private readonly numConsumers: number,
  ) {
    this.#reader = new BlockReader(blocks);
  }

  /** Whether every consumer that is still there has had each round that was begun. */
  get whole(): boolean {
    return [...this.#rounds.values()].every(
      ({ served }) => new Set([...served, ...this.#departed]).size >= this.numConsumers,
    );
  }

  get heldBytes(): number {
    const sizes = [...this.#rounds.values()].map(({ bytes }) => bytes);
    // One more round is made ahead.
    return sizes.reduce((sum, bytes) => sum + bytes, Math.max(0, ...sizes));
  }

  /** The consumer's element. Undefined if the round is new and `mayBegin` is false. */
  async elementOf(
    { round, firstRound, consumerIndex }: Wire.ReadRoundRequest,
    mayBegin: boolean,
  ): Promise<Block | undefined> {
    this.#departed.delete(consumerIndex);
    this.#firstRound = Math.max(this.#firstRound, firstRound);
    for (const past of this.#rounds.keys()) if (past < this.#firstRound) this.#rounds.delete(past);
    if (round < this.#firstRound || consumerIndex >= this.numConsumers) {
      throw new FeedError(
        'ABORTED',
        `Round ${round} has no element for consumer ${consumerIndex}: another reader has taken its place`,
      );
    }
    const found = this.#rounds.get(round) ?? (mayBegin ? this.#begin(round) : undefined);
    return (await found?.elements)?.slice(consumerIndex, consumerIndex + 1);
  }

  /** The consumer has confirmed that it has the element. */
  served(round: number, consumerIndex: number): void {
    this.#rounds.get(round)?.served.add(consumerIndex);
  }

  leave(consumerIndex: number): void {
    this.#departed.add(consumerIndex);
  }

  async close(): Promise<void> {
    await this.#reader.close().catch(() => undefined);
  }

  #begin(round: number): Round {
    const elements = this.#latest.then(async () => {
      const block = await this.#reader.take(this.numConsumers);
      if (block?.length !== this.numConsumers) throw finiteUnderCoordination('has ended');
      begun.bytes = block.bytes;
      return block;
    });
    this.#latest = elements;
    const begun: Round = { elements, bytes: 0, served: new Set() };
    this.#rounds.set(round, begun);
    return begun;
  }
}
