// Decides how files are shuffled. Orders depend on every value that this file computes.
import type { GraphNode, NodeOf } from '../../graph/node';
import type { Cut, Survey } from '../../sources/source';
// The published types need its node too.
import '../operators/repeat';
import { operatorOf } from '../plan/operator';
import { plan } from '../plan/plan';
import type { Stage, Streamed } from '../plan/stage';

/**
 * Files are cut into strips, and those are dealt into groups so that each has strips from all over the files. One group is
 * read at a time, by several splits in turn. A split shuffles windows, to which all of its strips give rows.
 */
export interface Layout {
  /** Left out where the input's own units are the strips. */
  cut?: Cut;
  groups: number;
  /** Of each group. */
  splits: number;
  /** How many rows a split gives in its turn. */
  turn: number;
  /** Those of all splits of a group together. */
  windowRows: number;
  /** A window has room for its strips whole, so they need not be open together. */
  whole?: true;
}

/** What a shuffle may take of memory to mix well, however small its buffer. */
const ROOM_BYTES = 256 << 20;
const [LEAST_PLACES, USUAL_PLACES, MOST_OPEN] = [16, 256, 1024];
/** Where the cost of an open strip is not known, as when a function makes its elements. */
const MOST_OPEN_UNKNOWN = 128;
const SPLIT_BYTES = 32 << 20;
const MOST_SPLITS = 32;
const LONGEST_TURN = 16;
/** Up to here, files that the buffer has room for are shuffled as one stream, in the order that an index would give. */
const SMALL_BYTES = 32 << 20;
/** The buffer of a plain `shuffle()`: this many rows, within these bytes. */
const PLAIN = { rows: 10_000, leastBytes: 256 << 20, mostBytes: 1 << 30 };

const clamp = (value: number, least: number, most: number): number => Math.max(least, Math.min(most, value));

/** From how many places a buffer draws, if memory allows. */
const placesFor = (bufferSize: number): number => clamp(Math.round(bufferSize / 8), LEAST_PLACES, USUAL_PLACES);

/** How many strips of this cost fit. Past half the usual places, more of those that are held whole gain little. */
const roomFor = (cost: number, isShort: boolean): number =>
  Math.min(ROOM_BYTES / cost, isShort ? Math.max(USUAL_PLACES / 2, ROOM_BYTES / 4 / cost) : Infinity);

function dealt(strips: number, places: number, splitsFor: (groups: number) => number): Omit<Layout, 'windowRows'> {
  const groups = Math.ceil(strips / Math.max(1, Math.floor(places)));
  const perGroup = Math.ceil(strips / groups);
  const splits = clamp(Math.ceil(splitsFor(groups)), 1, Math.min(MOST_SPLITS, perGroup));
  // Longer turns cost less to plan, and would repeat a strip.
  return { groups, splits, turn: clamp(Math.floor(perGroup / splits / 2), 1, LONGEST_TURN) };
}

function layoutOfFiles(survey: Survey, bufferSize: number): Layout | undefined {
  const { cut, strips, bytes, rows, shareBytes, openBytes, wholeBytes = 0, seeks, guessed } = survey;
  const [rowBytes, stripBytes, wanted] = [bytes / rows, bytes / strips, placesFor(bufferSize)];
  if (!guessed && bytes <= SMALL_BYTES && 2 * bufferSize >= rows) return undefined;
  // Windows over streams that cannot seek would be no full shuffle, and no one would hear of it.
  if (bufferSize === Infinity && !seeks) return undefined;
  const bufferBytes =
    bufferSize < Infinity ? bufferSize * rowBytes : clamp(PLAIN.rows * rowBytes, PLAIN.leastBytes, PLAIN.mostBytes);

  const isShort = !guessed && stripBytes <= shareBytes + openBytes;
  const cost = isShort ? stripBytes : shareBytes + openBytes;
  const afforded = Math.min(isShort ? Infinity : MOST_OPEN, bufferBytes / cost);
  const places = Math.max(afforded, Math.min(wanted, Math.max(LEAST_PLACES, roomFor(cost, isShort))));
  const layout = dealt(strips, places, (groups) => bytes / groups / SPLIT_BYTES);
  const open = strips / layout.groups;
  const leftBytes = bytes <= wholeBytes ? bytes : Math.min(wanted * shareBytes, ROOM_BYTES - open * openBytes);
  const windowBytes = Math.max(bufferBytes, isShort ? open * stripBytes : Math.max(open * shareBytes, leftBytes));
  const whole = isShort || (!guessed && windowBytes * layout.groups >= bytes) || undefined;
  return { cut, ...layout, windowRows: Math.ceil(windowBytes / rowBytes), whole };
}

/** The stage whose strips a shuffle reads: its input without late steps, and without the `repeat`s around that. */
export function strippedOf(input: Stage): { base: Stage; repeats: NodeOf<'repeat'>[] } {
  const repeats: NodeOf<'repeat'>[] = [];
  let { base } = input.late();
  for (; base.node.op === 'repeat'; { base } = plan(base.node.inputs[0]).late()) repeats.unshift(base.node);
  return { base, repeats };
}

const streamsFiles = (node: GraphNode): boolean =>
  plan(node).kind === 'streamed' && (node.inputs.length === 0 ? node.op !== 'generator' : streamsFiles(node.inputs[0]));

/** For what a `cache` or a `flatMap` has made of files. Its elements may be of any size, so the buffer is all that it takes. */
function layoutOfUnits({ units, rowsPerUnit }: Streamed, bufferSize: number): Layout | undefined {
  if (bufferSize === Infinity || 2 * bufferSize >= units * (rowsPerUnit ?? Infinity)) return undefined;
  const places = Math.min(MOST_OPEN_UNKNOWN, placesFor(bufferSize));
  return { ...dealt(units, places, () => MOST_SPLITS), windowRows: bufferSize };
}

/** Undefined unless the input streams files, and is better shuffled in strips than as one stream. */
export function layoutOf(input: Stage, bufferSize: number): Layout | undefined {
  if (input.kind !== 'streamed' || input.cycle || input.units === 0) return undefined;
  const { base } = strippedOf(input);
  if (base.kind !== 'streamed' || base.units === Infinity || !streamsFiles(base.node)) return undefined;
  const survey = operatorOf(base.node).survey?.(base.node, placesFor(bufferSize), ROOM_BYTES);
  return survey && survey.bytes > 0 ? layoutOfFiles(survey, bufferSize) : layoutOfUnits(base, bufferSize);
}
