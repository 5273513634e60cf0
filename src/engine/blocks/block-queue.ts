import type { Block } from './block';

/** Elements in order, which go in as blocks and come out in any amounts. */
export class BlockQueue {
  #blocks: Block[] = [];
  /** Elements already taken from the first block. */
  #taken = 0;
  length = 0;
  /** Of the blocks that are not wholly taken. */
  bytes = 0;

  /** How many elements one `take` can give. */
  get run(): number {
    return this.length === 0 ? 0 : this.#blocks[0].length - this.#taken;
  }

  /** The block that `take` cuts from, whole. */
  get first(): Block | undefined {
    return this.#blocks.at(0);
  }

  get bytesPerRow(): number {
    return this.length === 0 ? 0 : this.#blocks[0].bytes / this.#blocks[0].length;
  }

  push(block: Block): void {
    this.#blocks.push(block);
    this.length += block.length;
    this.bytes += block.bytes;
  }

  take(most = Infinity): Block | undefined {
    if (this.length === 0) return undefined;
    const [first] = this.#blocks;
    const count = Math.min(most, this.run);
    const part = first.slice(this.#taken, this.#taken + count);
    this.#taken += count;
    this.length -= count;
    if (this.#taken === first.length) {
      this.#blocks.shift();
      this.#taken = 0;
      this.bytes -= first.bytes;
    }
    return part;
  }

  takeAll(): Block[] {
    const blocks: Block[] = [];
    for (let block = this.take(); block; block = this.take()) blocks.push(block);
    return blocks;
  }
}
