// V8 answers every few dozen megabytes of new array memory with a full collection, whose cost grows with the program's
// heap, and after which it compiles much code again. Most elements are dropped at once, and a collection of the young
// generation frees those for far less. So V8 is told of the core's arrays ahead of time, in large steps, each of which
// costs one full collection.
// That count only paces collections. process.memoryUsage() shows another, of the arrays that exist.
import { getHeapStatistics } from 'node:v8';
import { native } from '../native/addon';

/** V8 stops the program for a step of half its heap's limit, and collects in the background for a smaller one. */
const STEP_BYTES = Math.min(2 ** 30, Math.floor(getHeapStatistics().heap_size_limit / 4));
/** V8 starts a full collection for a larger array, whatever it was told before. */
const MAX_ANNOUNCED_BYTES = 64 << 20;
const BYTES_BETWEEN_REVIEWS = 24 << 20;
/** A small heap has only this much room. So one such array starts a full collection, even if it is soon given back. */
const LARGE_BYTES = 8 << 20;
/** When this much more has outlived the young collections, a full one is due. */
const MAX_SURVIVING_BYTES = 96 << 20;
/** Arrays in use come and go. So one is also due when this much more, and half the heap's size, lasts a whole period. */
const MIN_LASTING_BYTES = 16 << 20;
const PERIOD_MS = 500;

/** If a version of V8 shows the program what it was told, it is told nothing. */
function countIsHidden(): boolean {
  const before = getHeapStatistics().external_memory;
  native.adjustExternalMemory(1);
  const after = getHeapStatistics().external_memory;
  native.adjustExternalMemory(-1);
  return after <= before;
}

let mayAnnounce: boolean | undefined;
let unreviewedBytes = 0;
/** What V8 has been told of, and no array has taken up yet. */
let announcedBytes = 0;
/** The least memory outside the heap that has been in use. */
const leastHeldBytes = { sinceStep: Infinity, inPeriod: Infinity };
let periodBegan = 0;
/** The least that V8's count has been since the last step. V8 goes by how far it has risen from there. */
let leastCount = Infinity;

/** Gives V8's count: all the memory outside the heap that is in use, and `announcedBytes`. */
function announce(bytes: number): number {
  announcedBytes += bytes;
  return native.adjustExternalMemory(bytes);
}

function hasLastingGarbage(): boolean {
  const now = performance.now();
  if (now - periodBegan < PERIOD_MS) return false;
  const lastingBytes = leastHeldBytes.inPeriod - leastHeldBytes.sinceStep;
  [periodBegan, leastHeldBytes.inPeriod] = [now, Infinity];
  return lastingBytes >= MIN_LASTING_BYTES && lastingBytes >= getHeapStatistics().used_heap_size / 2;
}

function noteHeld(bytes: number): void {
  leastHeldBytes.inPeriod = Math.min(leastHeldBytes.inPeriod, bytes);
  leastHeldBytes.sinceStep = Math.min(leastHeldBytes.sinceStep, bytes);
}

function review(): void {
  unreviewedBytes = 0;
  if (!(mayAnnounce ??= countIsHidden())) return;
  const heldBytes = announce(0) - announcedBytes;
  noteHeld(heldBytes);
  const pilesUp = hasLastingGarbage() || heldBytes - leastHeldBytes.sinceStep >= MAX_SURVIVING_BYTES;
  if (!pilesUp && announcedBytes >= 2 * MAX_ANNOUNCED_BYTES) return;
  // Topping up might be too small a rise for V8 to collect.
  announce(-announcedBytes);
  announce(STEP_BYTES);
  [leastHeldBytes.sinceStep, leastCount] = [heldBytes, Infinity];
}

/** Takes new arrays off what was announced, and with them those that V8 itself has made meanwhile. */
function takeUp(bytes: number): void {
  const count = announce(-bytes);
  noteHeld(count - announcedBytes);
  const risenBytes = count - leastCount;
  if (risenBytes > 0 && risenBytes <= announcedBytes) {
    announce(-risenBytes);
    unreviewedBytes += risenBytes;
  } else leastCount = count;
}

/** Runs `lend`, which makes arrays of about `bytes` on the core's memory. */
export function borrowing<T>(bytes: number, lend: () => T): T {
  // V8 weighs its young arrays only when it allocates one itself. Later, it would find the new ones alive too.
  new ArrayBuffer(1);
  const isDue = unreviewedBytes >= BYTES_BETWEEN_REVIEWS || (bytes >= LARGE_BYTES && bytes > announcedBytes);
  if (isDue && bytes <= MAX_ANNOUNCED_BYTES) review();
  const arrays = lend();
  unreviewedBytes += bytes;
  if (bytes <= Math.min(announcedBytes, MAX_ANNOUNCED_BYTES)) takeUp(bytes);
  return arrays;
}

/** Detaches a buffer that is the core's, and gives its memory back. */
export function giveBack(buffer: ArrayBufferLike): void {
  const bytes = buffer.byteLength;
  if (announcedBytes > 0 && bytes <= Math.min(STEP_BYTES - announcedBytes, MAX_ANNOUNCED_BYTES)) announce(bytes);
  native.release(buffer);
}
