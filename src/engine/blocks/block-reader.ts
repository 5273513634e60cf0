import { Block, type Blocks, type Checkpoint, START } from './block';
import { BlockQueue } from './block-queue';

/** Reads a stream of blocks in amounts of the caller's choosing. */
export class BlockReader {
  readonly #queue = new BlockQueue();

  /** `checkpoint` is the place of the next element. */
  constructor(
    private readonly blocks: Blocks,
    public checkpoint: Checkpoint = START,
  ) {}

  /** How many elements can be taken without waiting or copying. */
  get run(): number {
    return this.#queue.run;
  }

  /** Of the elements that `run` counts, on average. */
  get bytesPerRow(): number {
    return this.#queue.bytesPerRow;
  }

  /** Waits until `count` elements are at hand, and gives false if the stream ends first. */
  async fill(count = 1): Promise<boolean> {
    while (this.#queue.length < count) {
      const next = await this.blocks.next();
      if (next.done) return false;
      this.#queue.push(next.value);
    }
    return true;
  }

  /** `count` elements, fewer at the end of the stream, and then none. */
  async take(count: number): Promise<Block | undefined> {
    await this.fill(count);
    return this.#queue.length > 0 ? this.takeBuffered(count) : undefined;
  }

  /** The next `count` elements, or fewer at the end, in the blocks that they come in. */
  async *next(count: number): Blocks {
    for (let left = count; left > 0 && (await this.fill());) {
      const block = this.takeBuffered(Math.min(left, this.run));
      left -= block.length;
      yield block;
    }
  }

  /** Up to `count` of the elements at hand, of which there must be one. */
  takeBuffered(count: number): Block {
    const parts: Block[] = [];
    for (let left = Math.min(count, this.#queue.length); left > 0;) {
      const part = this.#queue.take(left) as Block;
      parts.push(part);
      left -= part.length;
      this.checkpoint = part.checkpointAt(part.length);
    }
    return Block.concat(parts);
  }

  async close(): Promise<void> {
    for (const block of this.#queue.takeAll()) block.drop();
    await this.blocks.return();
  }
}

/** Runs `body` on readers that are closed when it ends. */
export async function* reading(readers: BlockReader[], body: () => Blocks): Blocks {
  try {
    yield* body();
  } finally {
    for (const reader of readers) await reader.close();
  }
}
