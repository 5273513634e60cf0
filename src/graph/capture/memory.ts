import { types } from 'node:util';
import { dtypeOfTypedArray, type TypedArray } from '../../element/dtype';
import { NDArray } from '../../element/ndarray';
import type { ValueRecord, ViewRecord } from './format';

export type Bytes = ArrayBufferView | ArrayBufferLike;

interface Use {
  view: ArrayBufferView;
  record: ViewRecord;
}

/** Bytes of one buffer that overlapping views cover. */
interface Region {
  start: number;
  end: number;
  uses: Use[];
}

/**
 * Decides which bytes travel. Views that overlap still do on the worker, as bit tricks need; bytes that no view covers
 * stay behind, as the rest of Node's Buffer pool must.
 */
export class MemoryPlan {
  private readonly uses: Use[] = [];

  /** The record is complete only after `finish()`. */
  add(value: Bytes, type: string): ViewRecord {
    const view =
      value.byteLength === 0 ? new Uint8Array() : types.isAnyArrayBuffer(value) ? new DataView(value) : value;
    const record: ViewRecord = { kind: 'view', type, memory: -1, byteOffset: 0, byteLength: view.byteLength };
    this.uses.push({ view, record });
    return record;
  }

  /** Appends the memory records, in the order of first use: addresses differ from one process to the next. */
  finish(records: ValueRecord[]): void {
    const regions = regionsOf(this.uses);
    const positions = new Map<Region, number>();
    for (const use of this.uses) {
      const region = regions.get(use) as Region;
      if (!positions.has(region)) positions.set(region, records.push({ kind: 'memory', data: dataOf(region) }) - 1);
      use.record.memory = positions.get(region) as number;
      use.record.byteOffset = use.view.byteOffset - region.start;
    }
  }
}

function regionsOf(uses: Use[]): Map<Use, Region> {
  const regions = new Map<Use, Region>();
  const lastRegionByBuffer = new Map<ArrayBufferLike, Region>();
  for (const use of uses.toSorted((a, b) => a.view.byteOffset - b.view.byteOffset)) {
    const { buffer, byteOffset, byteLength } = use.view;
    let region = lastRegionByBuffer.get(buffer);
    if (!region || region.end <= byteOffset) region = { start: byteOffset, end: byteOffset, uses: [] };
    // Every view must stay aligned relative to the region's start.
    region.start -= region.start % ((use.view as Partial<TypedArray>).BYTES_PER_ELEMENT ?? 1);
    region.end = Math.max(region.end, byteOffset + byteLength);
    region.uses.push(use);
    lastRegionByBuffer.set(buffer, region);
    regions.set(use, region);
  }
  return regions;
}

function dataOf({ start, end, uses }: Region): NDArray {
  const [{ view }] = uses;
  const dtype = dtypeOfTypedArray(view);
  // Its own dtype where possible: on Node 20 a Uint8Array ends at 4 GiB, and wider arrays go further.
  if (uses.length === 1 && dtype && dtype !== 'uint8' && dtype !== 'float16') {
    return new NDArray(dtype, [(view as TypedArray).length], view as TypedArray);
  }
  return new NDArray('uint8', [end - start], new Uint8Array(view.buffer, start, end - start));
}

/** Copies only if the data is part of something larger, since code may well read `table.buffer` from its start. */
export function reviveMemory({ data }: NDArray): ArrayBufferLike {
  const view = data as TypedArray;
  if (view.byteLength === view.buffer.byteLength) return view.buffer;
  return view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);
}

export function reviveView({ type, byteOffset, byteLength }: ViewRecord, memory: ArrayBufferLike): Bytes {
  if (type === 'ArrayBuffer' || type === 'SharedArrayBuffer') return memory;
  if (type === 'Buffer') return Buffer.from(memory, byteOffset, byteLength);
  const View = Reflect.get(globalThis, type) as {
    new (buffer: ArrayBufferLike, byteOffset: number, length: number): ArrayBufferView;
    BYTES_PER_ELEMENT?: number;
  };
  return new View(memory, byteOffset, byteLength / (View.BYTES_PER_ELEMENT ?? 1));
}
