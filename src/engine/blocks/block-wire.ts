import type { Columns } from '../../element/columns';
import { OWN_BUFFER_BYTES } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { tryStack } from '../../element/stack';
import type { Element } from '../../element/types';
import { type ErrorData, fromErrorData, toErrorData } from '../../util/error-data';
import { Block, countFrom, type Gaps, joinGaps, joinPositions } from './block';
import type { Gap } from './gap';

type Numbers = NDArray<'float64'> | { first: number; step: number };

/** A block as a value that the native core can frame. Disk caches store this form. */
export interface BlockData {
  length: number;
  index: Numbers;
  pass: Numbers;
  content: Columns | Element[];
  gaps: GapData[];
}

export interface GapData {
  at: number;
  kind: Gap['kind'];
  error?: ErrorData;
}

function pack(numbers: Float64Array): Numbers {
  const [first] = numbers;
  const step = numbers.length > 1 ? numbers[1] - first : 0;
  for (let at = 1; at < numbers.length; at++) {
    if (numbers[at] !== first + at * step) return new NDArray('float64', [numbers.length], numbers);
  }
  return { first, step };
}

function unpack(numbers: Numbers, length: number): Float64Array {
  return numbers instanceof NDArray ? numbers.data : countFrom(numbers.first, length, numbers.step);
}

/** Large elements travel in their own buffers, so joining their columns would only copy them. */
export function joinToSend(parts: Block[]): Block {
  if (parts.length === 1 || parts.some(({ bytes, length }) => bytes < OWN_BUFFER_BYTES * length))
    return Block.concat(parts);
  const rows = parts.flatMap((part) => part.views());
  return new Block(rows, joinPositions(parts), joinGaps(parts), true);
}

/** The result may share the block's memory. */
export function toBlockData(block: Block): BlockData {
  const { length, columns } = block;
  const large = block.bytes >= OWN_BUFFER_BYTES * length;
  const content = large
    ? block.views()
    : (columns ?? (length > 1 ? tryStack(block.views()) : undefined) ?? block.content);
  return { length, index: pack(block.index), pass: pack(block.pass), content, gaps: toGapData(block.gaps) };
}

export function toGapData(gaps: Gaps | undefined): GapData[] {
  const listed: GapData[] = [];
  gaps?.forEach((gap, at) => {
    if (gap) listed.push({ at, kind: gap.kind, error: gap.error && toErrorData(gap.error) });
  });
  return listed;
}

export function fromGapData(listed: GapData[], place?: string): Gaps | undefined {
  const gaps: Gap[] = [];
  for (const { at, kind, error } of listed) gaps[at] = { kind, error: error && fromErrorData(error, place) } as Gap;
  return listed.length > 0 ? gaps : undefined;
}

/** `place` says where the block was made, for its errors. */
export function fromBlockData(
  { length, index, pass, content, gaps }: BlockData,
  place?: string,
  shared = false,
): Block {
  const positions = { index: unpack(index, length), pass: unpack(pass, length) };
  return new Block(content, positions, fromGapData(gaps, place), shared);
}
