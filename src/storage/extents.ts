// What this thread has fetched of objects, or is fetching.
import { native } from '../native/addon';
import { firstWhere } from '../util/search';
import { ask, type Call } from './client';
import type { StoredObject } from './messages';

/** One connection to a store gives less than a network, so a long range goes in pieces, side by side. */
const PIECE_BYTES = 3 << 20;
/** Room for all of a dataset that is small enough to be indexed, and so is read in any order. */
const MAX_IDLE_BYTES = 40 << 20;
const IDLE_MS = 10_000;
/** What an idle extent counts as at least, which bounds their number. */
const LEAST_WEIGHT = 16 << 10;

interface Extent {
  key: string;
  start: number;
  end: number;
  call: Call<Uint8Array>;
  holders: number;
}

/** For each version of an object, its extents in order. They never overlap. */
const extentsByObject = new Map<string, Extent[]>();
/** Those that no one holds, from the one that was used longest ago. */
const idle = new Set<Extent>();
let idleBytes = 0;
let timer: NodeJS.Timeout | undefined;

const weightOf = ({ start, end }: Extent): number => Math.max(LEAST_WEIGHT, end - start);

/** The place of the first that ends after `offset`. */
const placeOf = (extents: readonly Extent[], offset: number): number =>
  firstWhere(extents.length, (at) => extents[at].end > offset);

function drop(extent: Extent): void {
  const extents = extentsByObject.get(extent.key) ?? [];
  extents.splice(placeOf(extents, extent.start), 1);
  if (extents.length === 0) extentsByObject.delete(extent.key);
  idle.delete(extent);
  idleBytes -= weightOf(extent);
  // Left to the garbage collector, these would make it run in full for every 64 MB.
  const { arrived } = extent.call;
  if (arrived) native.discard(arrived.buffer);
}

function release(extents: readonly Extent[], spent = false): void {
  for (const extent of extents) {
    if (--extent.holders > 0) continue;
    idle.add(extent);
    idleBytes += weightOf(extent);
    if (spent) drop(extent);
  }
  for (const extent of idle) {
    if (idleBytes <= MAX_IDLE_BYTES) break;
    drop(extent);
  }
  (timer ??= setTimeout(() => idle.forEach(drop), IDLE_MS).unref()).refresh();
}

/** The extents of a range. What is lacking is asked for, and the last request reaches to `reach` if it may. */
function acquire(object: StoredObject, start: number, end: number, reach: number): Extent[] {
  const key = `${object.version} ${object.bytes} ${object.url}`;
  const [extents, acquired] = [extentsByObject.get(key) ?? [], [] as Extent[]];
  for (let [offset, at] = [start, placeOf(extents, start)]; offset < end; at++) {
    // What failed while no one waited for it gets another try.
    while (extents.at(at)?.holders === 0 && extents[at].call.failed) drop(extents[at]);
    const next = extents.at(at);
    if (!next || next.start > offset) {
      const gap = Math.min(next?.start ?? object.bytes, Math.max(end, reach)) - offset;
      const range = { start: offset, end: offset + Math.ceil(gap / Math.ceil(gap / PIECE_BYTES)) };
      extents.splice(at, 0, { ...range, key, call: ask('read', { ...object, ...range }), holders: 0 });
      extentsByObject.set(key, extents);
    }
    const extent = extents[at];
    if (idle.delete(extent)) idleBytes -= weightOf(extent);
    extent.holders++;
    acquired.push(extent);
    offset = extent.end;
  }
  return acquired;
}

/** An iteration may be dropped half way. */
const abandoned = new FinalizationRegistry<Extent[]>((extents) => release(extents));

/** A range of an object that is fetched now, and kept until it is released. */
export class Hold {
  #extents: Extent[];

  constructor(object: StoredObject, start: number, end: number) {
    this.#extents = acquire(object, start, Math.min(end, object.bytes), 0);
    abandoned.register(this, this.#extents, this);
  }

  /** A failure shows only when the bytes are read. */
  async arrival(): Promise<void> {
    await Promise.all(this.#extents.map(({ call }) => call.done));
  }

  /** Unless they are `spent`, the bytes stay a while for whoever reads them next. */
  release(spent = false): void {
    abandoned.unregister(this);
    release(this.#extents, spent);
    this.#extents = [];
  }
}

/** Fills `target`, and waits for what has not come. Gives how far it had to ask, which is at most to `reach`, or 0. */
export function copyOut(object: StoredObject, target: Uint8Array, offset: number, reach: number): number {
  const extents = acquire(object, offset, offset + target.length, reach);
  const askedTo = extents.findLast(({ call, holders }) => holders === 1 && !call.arrived)?.end ?? 0;
  try {
    for (const { start, call } of extents) {
      const from = Math.max(start, offset);
      target.set(call.wait().subarray(from - start, offset + target.length - start), from - offset);
    }
    return askedTo;
  } finally {
    release(extents);
  }
}
