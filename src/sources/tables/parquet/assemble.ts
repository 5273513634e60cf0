// Builds nested vectors from the levels of their leaves, a whole block of rows at a time.
import type { Element } from '../../../element/types';
import { allocateValues, listVector, mapVector, nullVector, scalarVector, structVector, type Vector } from '../vector';
import type { Entries } from './leaf-reader';
import { type LeafShape, leavesOf, type Shape } from './schema';

/** An entry begins a slot of a vector where it repeats at most `repetition`, and is defined at least to `defined`. */
interface Slots {
  repetition: number;
  defined: number;
}

/** How many slots there are, and which are not null. */
function validityOf({ count, definition, repetition }: Entries, slots: Slots, present: number): [number, Uint8Array?] {
  if (!definition && !repetition) return [count];
  const valid = new Uint8Array(count);
  let [length, nulls] = [0, 0];
  for (let at = 0; at < count; at++) {
    if (repetition && repetition[at] > slots.repetition) continue;
    if (definition && definition[at] < slots.defined) continue;
    if (definition && definition[at] < present) nulls++;
    else valid[length] = 1;
    length++;
  }
  return [length, nulls > 0 ? valid.subarray(0, length) : undefined];
}

function leafVector(shape: LeafShape, entries: Entries, slots: Slots): Vector {
  const { values, dtype, count } = entries;
  const [length, valid] = entries.definition ? validityOf(entries, slots, shape.present) : [count];
  if (shape.type.kind === 'null') return nullVector(length);
  if (!valid) return scalarVector(dtype, values);
  const spread = allocateValues(dtype, length) as Element[];
  for (let [at, next] = [0, 0]; at < length; at++) if (valid[at]) spread[at] = values[next++];
  return scalarVector(dtype, spread, valid);
}

/** Where each list's items begin, and which lists are not null. */
function listsOf(
  { count, definition, repetition }: Entries,
  slots: Slots,
  shape: Shape & { repetition: number },
  isInnermost: boolean,
): [Float64Array, Uint8Array?] {
  const levels = repetition as Buffer;
  const [offsets, valid] = [[] as number[], [] as number[]];
  if (!definition && isInnermost && shape.repetition === 1) {
    // Every entry is an item, as in a column of token lists.
    for (let at = levels.indexOf(0); at >= 0; at = levels.indexOf(0, at + 1)) offsets.push(at);
    return [Float64Array.from([...offsets, count])];
  }
  let items = 0;
  for (let at = 0; at < count; at++) {
    const defined = definition ? definition[at] : Infinity;
    if (levels[at] > shape.repetition || defined < slots.defined) continue;
    if (levels[at] < shape.repetition) {
      offsets.push(items);
      valid.push(defined >= shape.present ? 1 : 0);
    }
    if (defined > shape.present) items++;
  }
  return [Float64Array.from([...offsets, items]), valid.includes(0) ? Uint8Array.from(valid) : undefined];
}

export function assemble(
  shape: Shape,
  entriesOf: Map<LeafShape, Entries>,
  slots: Slots = { repetition: 0, defined: 0 },
): Vector {
  const [first] = leavesOf(shape);
  const entries = entriesOf.get(first) as Entries;
  if (shape.kind === 'leaf') return leafVector(shape, entries, slots);
  if (shape.kind === 'struct') {
    const [length, valid] = validityOf(entries, slots, shape.present);
    return structVector(
      length,
      shape.children.map((child, at) => [shape.names[at], assemble(child, entriesOf, slots)]),
      valid,
    );
  }
  const [offsets, valid] = listsOf(entries, slots, shape, first.repetition === shape.repetition);
  const inner = { repetition: shape.repetition, defined: shape.present + 1 };
  const children = shape.children.map((child) => assemble(child, entriesOf, inner));
  return shape.kind === 'map' ? mapVector(offsets, children, valid) : listVector(offsets, children[0], valid);
}
