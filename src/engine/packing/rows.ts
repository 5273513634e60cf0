// Copies documents into packed rows.
import { ndarray } from '../../element/create';
import { type DType, formatShape, isReal } from '../../element/dtype';
import { allocate, allocateArray, copyValues } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { isBranch, setKey } from '../../element/nest';
import type { Element } from '../../element/types';
import { describe, FeedError, messageOf, refuse } from '../../errors';
import { inOwnRows } from './packers';

export interface PackArgs {
  length: number;
  mode: 'concat' | 'bestFit';
  fields: string[];
  /** By field. */
  separators?: number[];
  padValues: number[];
}

type Sequence = NDArray | Element[];

const lengthOf = (sequence: Sequence): number => (Array.isArray(sequence) ? sequence.length : sequence.shape[0]);
const isNumeric = (value: Element): boolean => ['number', 'bigint', 'boolean'].includes(typeof value);

/** With one field, the element may be its array alone. */
function sequenceOf(document: Element, field: string, { fields }: PackArgs): Sequence {
  const isRecord = isBranch(document) && !Array.isArray(document);
  if (isRecord && !Object.hasOwn(document, field))
    refuse(
      `The element has no field "${field}". Name some of ${Object.keys(document).join(', ')} in the option "fields"`,
    );
  if (!isRecord && fields.length > 1)
    refuse(`Expected an object with the fields to pack, received ${describe(document)}`);
  return (isRecord ? document[field] : document) as Sequence;
}

/** Checks a document, and gives how many tokens it takes with its separator. An empty one takes none. */
export function tokensOf(document: Element, args: PackArgs): number {
  const lengths = args.fields.map((field) => {
    const sequence = sequenceOf(document, field, args);
    const isArray = sequence instanceof NDArray;
    if (
      isArray
        ? sequence.shape.length === 1 && isReal(sequence.dtype)
        : Array.isArray(sequence) && sequence.every(isNumeric)
    )
      return lengthOf(sequence);
    const found = isArray ? `${sequence.dtype} of shape ${formatShape(sequence.shape)}` : describe(sequence);
    return refuse(
      `Expected a list of numbers for field "${field}", received ${found}. Tokenize it with map() before pack()`,
    );
  });
  const other = lengths.findIndex((length) => length !== lengths[0]);
  if (other >= 0)
    refuse(
      `Field "${args.fields[0]}" has ${lengths[0]} values and field "${args.fields[other]}" has ${lengths[other]}. ` +
        'The fields of a document must be of one length',
    );
  return lengths[0] > 0 && args.separators ? lengths[0] + 1 : lengths[0];
}

/** From the narrowest. */
const PLAIN_DTYPES = ['bool', 'int32', 'int64', 'float32'] as const;
/** A long document is in many rows. */
const widthsByList = new WeakMap<Element[], number>();

function widthOf(value: Element): number {
  if (typeof value !== 'number') return typeof value === 'boolean' ? 0 : 2;
  return value === (value | 0) ? 1 : Number.isInteger(value) ? 2 : 3;
}

/** That of the arrays among them. Plain lists take it, or else the first that holds their values. */
function dtypeOf(sequences: Sequence[], field: string): DType {
  const dtypes = new Set(sequences.flatMap((sequence) => (Array.isArray(sequence) ? [] : [sequence.dtype])));
  if (dtypes.size > 1)
    refuse(
      `Field "${field}" is ${[...dtypes].join(' in one document and ')} in another. Give it one dtype with ops.cast()`,
    );
  if (dtypes.size > 0) return [...dtypes][0];
  let widest = 0;
  for (const list of sequences as Element[][]) {
    const width = widthsByList.get(list) ?? list.reduce<number>((most, value) => Math.max(most, widthOf(value)), 0);
    widthsByList.set(list, width);
    widest = Math.max(widest, width);
  }
  return PLAIN_DTYPES[widest];
}

function asArray(values: Element[], dtype: DType, what: string): NDArray {
  try {
    return ndarray(values as number[], undefined, dtype);
  } catch (cause) {
    throw new FeedError('INVALID_ARGUMENT', `${what} does not fit ${dtype}: ${messageOf(cause)}`, { cause });
  }
}

/** Makes rows. It remembers what it has converted. */
export class RowMaker {
  readonly #fillers = new Map<string, { separator: NDArray; padding: NDArray }>();

  constructor(private readonly args: PackArgs) {}

  make(documents: readonly Element[], skip: number): Element {
    const { args } = this;
    const { length, fields, separators } = args;
    const [segmentIds, positions] = [allocate('int32', length), allocate('int32', length)];
    let filled = 0;
    const pieces = documents.map((document, at) => {
      const own = lengthOf(sequenceOf(document, fields[0], args));
      const tokens = separators ? own + 1 : own;
      const start = at === 0 ? skip : args.mode === 'bestFit' ? inOwnRows(tokens, length) : 0;
      const [into, count] = [filled, Math.min(tokens - start, length - filled)];
      segmentIds.fill(at + 1, into, (filled += count));
      for (let place = 0; place < count; place++) positions[into + place] = place;
      return { start, into, count: Math.min(count, own - start), ends: start + count > own };
    });

    const row: Record<string, Element> = {};
    for (const [place, field] of fields.entries()) {
      const sequences = documents.map((document) => sequenceOf(document, field, args));
      const out = allocateArray(dtypeOf(sequences, field), [length]);
      const { separator, padding } = this.#fillersOf(place, out.dtype);
      for (const [at, { start, into, count, ends }] of pieces.entries()) {
        const sequence = sequences[at];
        if (!Array.isArray(sequence)) copyValues(sequence, start, count, out, into);
        else
          copyValues(asArray(sequence.slice(start, start + count), out.dtype, `Field "${field}"`), 0, count, out, into);
        if (ends) copyValues(separator, 0, 1, out, into + count);
      }
      copyValues(padding, 0, length - filled, out, filled);
      setKey(row, field, out);
    }
    row.segmentIds = new NDArray('int32', [length], segmentIds.fill(0, filled));
    row.positions = new NDArray('int32', [length], positions.fill(0, filled));
    return row;
  }

  #fillersOf(place: number, dtype: DType): { separator: NDArray; padding: NDArray } {
    const { length, fields, separators, padValues } = this.args;
    const of = `of field "${fields[place]}"`;
    const fillers = this.#fillers.get(`${place} ${dtype}`) ?? {
      separator: asArray([separators?.[place] ?? 0], dtype, `The separator ${of}`),
      padding: asArray(new Array<number>(length).fill(padValues[place]), dtype, `The padValue ${of}`),
    };
    this.#fillers.set(`${place} ${dtype}`, fillers);
    return fillers;
  }
}
