// Fetches from object stores what a source is about to read. Local files need none of it.
import type { FrozenFile } from '../graph/node';
import { Hold } from '../storage/extents';

/** Some bytes of a file. */
export type Range = readonly [file: FrozenFile, start: number, end: number];

/** Ranges this near each other are fetched with what lies between. */
const MAX_GAP_BYTES = 4 << 10;
/** An object up to this size is likely to be read all over, and so is fetched in blocks. */
const SMALL_OBJECT_BYTES = 32 << 20;
const SCATTER_BYTES = 256 << 10;
const FILES_AHEAD = 64;

export const isRemote = ({ version }: FrozenFile): boolean => version !== undefined;

function holdAll(ranges: readonly Range[]): Hold[] {
  const joined: [FrozenFile, number, number][] = [];
  for (const [file, start, end] of ranges) {
    const last = joined.at(-1);
    if (last?.[0] === file && start >= last[1] && start <= last[2] + MAX_GAP_BYTES) last[2] = Math.max(last[2], end);
    else if (isRemote(file)) joined.push([file, start, end]);
  }
  return joined.map(
    ([{ path, bytes, version = '' }, start, end]) => new Hold({ url: path, bytes, version }, start, end),
  );
}

const releaseAll = (holds: readonly Hold[] = []): void => holds.forEach((hold) => hold.release());

/** The range to fetch for one of many reads in no order. */
export function scattered(file: FrozenFile, start: number, end: number): Range {
  if (file.bytes > SMALL_OBJECT_BYTES) return [file, start, end];
  return [file, start - (start % SCATTER_BYTES), Math.ceil(end / SCATTER_BYTES) * SCATTER_BYTES];
}

interface Fetching {
  start: number;
  end: number;
  /** How many are on their way while one is read. */
  depth: number;
  /** Those may lie beyond `end`, up to here. */
  guessEnd?: number;
  /** No range is likely to be read twice. */
  once?: boolean;
}

/** Gives each of the numbers from `start` to `end` when its ranges have come. */
export async function* fetchedAhead(
  { start, end, depth, guessEnd = end, once }: Fetching,
  rangesOf: (at: number) => readonly Range[],
): AsyncGenerator<number> {
  const held: Hold[][] = [];
  try {
    for (let at = start; at < end; at++) {
      while (at + held.length < Math.min(guessEnd, at + depth + 1)) held.push(holdAll(rangesOf(at + held.length)));
      await Promise.all(held[0].map((hold) => hold.arrival()));
      yield at;
      held.shift()?.forEach((hold) => hold.release(once));
    }
  } finally {
    held.forEach(releaseAll);
  }
}

type RangesOf<T> = (item: T, at: number) => readonly Range[];

/** For while a dataset is built, which cannot wait: gives each item in turn, and fetches for the next ones meanwhile. */
export function* eachAhead<T>(items: readonly T[], rangesOf: RangesOf<T>): Generator<T> {
  const held: Hold[][] = [];
  try {
    for (const [at, item] of items.entries()) {
      for (let next = at + held.length; next < Math.min(items.length, at + FILES_AHEAD); next++)
        held.push(holdAll(rangesOf(items[next], next)));
      yield item;
      releaseAll(held.shift());
    }
  } finally {
    held.forEach(releaseAll);
  }
}

export function mapAhead<T, R>(items: readonly T[], rangesOf: RangesOf<T>, use: (item: T, at: number) => R): R[] {
  return Array.from(eachAhead(items, rangesOf), use);
}

/** A look at a file that names each range before it reads there. */
export type Look<T> = Generator<readonly [start: number, end: number], T, undefined>;

/** Runs the looks at many objects in turns, so that their requests overlap. */
export function lookInTurns<T>(files: readonly FrozenFile[], lookAt: (file: FrozenFile) => Look<T>): T[] {
  const results = new Array<T>(files.length);
  const turns: { at: number; look: Look<T>; holds: Hold[] }[] = [];
  try {
    for (let next = 0; next < files.length || turns.length > 0;) {
      const hasRoom = next < files.length && turns.length < (isRemote(files[next]) ? FILES_AHEAD : 1);
      if (hasRoom) turns.unshift({ at: next, look: lookAt(files[next++]), holds: [] });
      const turn = turns[0];
      const step = turn.look.next();
      releaseAll(turn.holds);
      turns.shift();
      if (step.done) results[turn.at] = step.value;
      else turns.push({ ...turn, holds: holdAll([[files[turn.at], ...step.value]]) });
    }
    return results;
  } finally {
    for (const { look, holds } of turns) {
      releaseAll(holds);
      look.return(undefined as T);
    }
  }
}
