import { allocate, freeBuffer } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { bytesOfElement } from '../../element/nest';
import type { Element } from '../../element/types';
import { native } from '../../native/addon';
import type { PackedRecords } from '../../native/kernel-types';
import { Block, type Content, joinPositions, type Positions, selectNumbers, selectPositions } from './block';

const EMPTY_ROW_BYTES = 16 + bytesOfElement(new NDArray('uint8', [0], new Uint8Array(0)));
/** Records this near each other are copied at one go, with what lies between. */
const MAX_GAP_BYTES = 32;
/** Joining more would double a shuffle's window, and could pass what one buffer holds. */
const MAX_JOINED_BYTES = 64 << 20;

/** Copies records into one buffer, in order. */
export function packTogether(sources: readonly PackedRecords[]): PackedRecords {
  const count = sources.reduce((sum, { starts }) => sum + starts.length, 0);
  const [starts, ends] = [new Float64Array(count), new Float64Array(count)];
  const copies: { bytes: Uint8Array; from: number; to: number; into: number }[] = [];
  let [row, filled] = [0, 0];
  for (const source of sources) {
    let copy: (typeof copies)[number] | undefined;
    for (let at = 0; at < source.starts.length; at++, row++) {
      const [from, to] = [source.starts[at], source.ends[at]];
      if (!copy || from < copy.to || from > copy.to + MAX_GAP_BYTES)
        copies.push((copy = { bytes: source.bytes, from, to, into: filled }));
      copy.to = to;
      ends[row] = filled = copy.into + to - copy.from;
      starts[row] = filled - (to - from);
    }
  }
  const packed = allocate('uint8', filled);
  for (const { bytes, from, to, into } of copies)
    packed.set(new Uint8Array(bytes.buffer, bytes.byteOffset + from, to - from), into);
  return { bytes: packed, starts, ends };
}

/** Records that lie in order in one buffer. A kernel reads them there; for anything else they become uint8 arrays. */
export class PackedBlock extends Block {
  #rows: Element[] | undefined;
  #bytes: number | undefined;

  /** If it `owns` the buffer, nothing else has a view of that. */
  constructor(
    readonly records: PackedRecords,
    positions: Positions,
    private owns = false,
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
    this.owns = false;
    return (this.#rows = rows);
  }

  override get columns(): undefined {
    return undefined;
  }

  override get selectsCopies(): boolean {
    return true;
  }

  override get bytes(): number {
    if (this.#bytes === undefined) {
      const { starts, ends } = this.records;
      this.#bytes = EMPTY_ROW_BYTES * this.length;
      for (let at = 0; at < starts.length; at++) this.#bytes += ends[at] - starts[at];
    }
    return this.#bytes;
  }

  override withPositions(positions: Positions): Block {
    return this.#view((numbers) => numbers, positions).withCheckpoint(this.checkpoint);
  }

  override slice(start: number, end = this.length): Block {
    if (start === 0 && end === this.length) return this;
    return this.#view((numbers) => numbers.subarray(start, end)).withCheckpoint(this.checkpointAt(start));
  }

  override select(places: Float64Array): Block {
    const { bytes, starts, ends } = this.records;
    const chosen = { starts: selectNumbers(starts, places), ends: selectNumbers(ends, places) };
    let length = 0;
    for (let at = 0; at < places.length; at++) length += chosen.ends[at] - chosen.starts[at];
    const records = { bytes: allocate('uint8', length), ...chosen };
    native.gatherRanges(bytes, chosen.starts, chosen.ends, records.bytes);
    for (let at = 0, filled = 0; at < places.length; at++) {
      const size = chosen.ends[at] - chosen.starts[at];
      chosen.starts[at] = filled;
      chosen.ends[at] = filled += size;
    }
    return new PackedBlock(records, selectPositions(this, places), true);
  }

  /** Left to the garbage collector, the buffers would make it run in full for every 64 MB. */
  override recycle(): void {
    if (this.owns) this.free();
  }

  /** Gives whether the caller now owns the buffer. */
  handOver(): boolean {
    const { owns } = this;
    this.owns = false;
    return owns;
  }

  /** As `recycle`, for a caller who knows that no view of it is in use. */
  free(): void {
    freeBuffer(this.records.bytes.buffer);
  }

  protected override join(parts: Block[]): Block {
    const packed = parts.filter((part) => part instanceof PackedBlock);
    if (packed.length < parts.length || parts.reduce((sum, { bytes }) => sum + bytes, 0) > MAX_JOINED_BYTES)
      return super.join(parts);
    return new PackedBlock(packTogether(packed.map(({ records }) => records)), joinPositions(parts), true);
  }

  #view(part: (numbers: Float64Array) => Float64Array, positions?: Positions): PackedBlock {
    const { bytes, starts, ends } = this.records;
    this.owns = false;
    return new PackedBlock(
      { bytes, starts: part(starts), ends: part(ends) },
      positions ?? { index: part(this.index), pass: part(this.pass) },
    );
  }
}

/** A block of uint8 arrays as records in one buffer. */
export function asPacked(block: Block): PackedBlock {
  if (block instanceof PackedBlock) return block;
  const arrays = block.views() as NDArray<'uint8'>[];
  const parts = arrays.map(({ data }) => ({
    bytes: data,
    starts: Float64Array.of(0),
    ends: Float64Array.of(data.length),
  }));
  return new PackedBlock(packTogether(parts), block, true).withCheckpoint(block.checkpoint);
}
