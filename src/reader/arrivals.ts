import { openHandle } from '../element/memory';
import type { Block, Content } from '../engine/blocks/block';
import { BlockQueue } from '../engine/blocks/block-queue';
import { type BlockData, fromBlockData } from '../engine/blocks/block-wire';
import { native } from '../native/addon';
import type { NativeBlockHandle } from '../native/types';

/** Elements that have come. Large ones stay in the core until they are opened, where no collection can age them. */
export interface Arrival {
  readonly length: number;
  readonly bytes: number;
  /** Only one of these two is called, and once. */
  open(): Block;
  discard(): void;
}

/** The keys that lead to the elements in a worker's frame. */
export const CONTENT_PATH = ['block', 'content'];

export const isBlockHandle = (value: object): value is NativeBlockHandle => 'handle' in value;

export const opened = (block: Block): Arrival => ({
  length: block.length,
  bytes: block.bytes,
  open: () => block,
  discard: () => block.drop(),
});

/** `shell` lacks only its content: an array that was allocated after the handle's could set off a collection. */
export function sealed(held: NativeBlockHandle, shell: Block, contentOf: (held: unknown) => Content): Arrival {
  return {
    length: shell.length,
    bytes: held.bytes,
    open: () => shell.withContent(contentOf(openHandle(held))),
    discard: () => native.dropBlockHandle(held.handle),
  };
}

/** `place` says where the block was made, for its errors. */
export function arrivalOf(data: BlockData, place?: string): Arrival {
  if (!isBlockHandle(data.content)) return opened(fromBlockData(data, place));
  return sealed(data.content, fromBlockData({ ...data, content: [] }, place), (held) => held as Content);
}

/** Elements in order, which are opened as they are taken. */
export class Arrivals {
  readonly #waiting: Arrival[] = [];
  readonly #front = new BlockQueue();
  #frontBytes = 0;
  length = 0;
  /** Of the arrivals that are not wholly taken. */
  bytes = 0;

  /** How many elements one `take` can give. */
  get run(): number {
    return this.#front.run || (this.#waiting.at(0)?.length ?? 0);
  }

  push(arrival: Arrival): void {
    this.#waiting.push(arrival);
    this.length += arrival.length;
    this.bytes += arrival.bytes;
  }

  /** The caller opens it last, after whatever else allocates. */
  take(most: number): Pick<Arrival, 'length' | 'open'> | undefined {
    const next = this.#front.length === 0 && this.#waiting.shift();
    if (next) {
      if (next.length <= most) {
        this.length -= next.length;
        this.bytes -= next.bytes;
        return next;
      }
      this.#front.push(next.open());
      this.#frontBytes = next.bytes;
    }
    const part = this.#front.take(most);
    if (!part) return undefined;
    this.length -= part.length;
    if (this.#front.length === 0) this.bytes -= this.#frontBytes;
    return { length: part.length, open: () => part };
  }

  clear(): void {
    for (const arrival of this.#waiting.splice(0)) arrival.discard();
    for (const block of this.#front.takeAll()) block.drop();
    this.length = this.bytes = 0;
  }
}
