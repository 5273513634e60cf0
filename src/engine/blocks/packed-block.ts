import { NDArray } from '../../element/ndarray';
import { bytesOfElement } from '../../element/nest';
import type { Element } from '../../element/types';
import { native } from '../../native/addon';
import type { PackedRecords } from '../../native/kernel-types';
import { Block, type Content, type Positions } from './block';

const EMPTY_ROW_BYTES = 16 + bytesOfElement(new NDArray('uint8', [0], new Uint8Array(0)));

/** Records that lie in one buffer. A kernel reads them there; for anything else they become uint8 arrays. */
export class PackedBlock extends Block {
  #rows: Element[] | undefined;

  /** If it `owns` the buffer, nothing else has a view of that. */
  constructor(
    readonly records: PackedRecords,
    positions: Positions,
    private readonly owns = false,
  ) {
    super([], positions, undefined, true);
  }

  override get content(): Content {
    if (this.#rows) return this.#rows;
    const { bytes, starts, ends } = this.records;
    const { buffer, byteOffset } = bytes;
    const rows: Element[] = [];
    for (let at = 0; at < starts.length; at++) {
      const length = ends[at] - starts[at];
      rows.push(new NDArray('uint8', [length], new Uint8Array(buffer, byteOffset + starts[at], length)));
    }
    return (this.#rows = rows);
  }

  override get columns(): undefined {
    return undefined;
  }

  override get bytes(): number {
    const { starts, ends } = this.records;
    return ends.reduce((sum, end, at) => sum + end - starts[at], EMPTY_ROW_BYTES * this.length);
  }

  /** Left to the garbage collector, the buffers would make it run in full for every 64 MB. */
  override recycle(): void {
    if (this.owns && !this.#rows) native.discard(this.records.bytes.buffer);
  }
}
