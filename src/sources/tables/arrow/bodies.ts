// Finds the columns in a message's body, and decodes some of them.
import type { ByteReader } from '../../storage';
import { type Batch, createTable, type DataType, field, type RecordBatch, Type } from './library';
import type { Message } from './messages';
import { childrenOf, type Dictionary, dictionaryByBatch } from './vectors';

const AS_STORED = { useBigInt: true, useBigIntTimestamp: true, useDecimalInt: true };
const ALIGNMENT = 8;
const MAX_GAP_BYTES = 64;

export type Span = [start: number, end: number];

/** How many buffers a column has in a batch's body. `variadic` has the further counts of its views, and loses them. */
function buffersOf(type: DataType, variadic: number[]): number {
  const inner = (own: number): number => childrenOf(type).reduce((sum, child) => sum + buffersOf(child, variadic), own);
  switch (type.typeId) {
    case Type.Null:
    case Type.RunEndEncoded:
      return inner(0);
    case Type.Struct:
    case Type.FixedSizeList:
      return inner(1);
    case Type.Union:
      return inner(1 + type.mode);
    case Type.Utf8:
    case Type.LargeUtf8:
    case Type.Binary:
    case Type.LargeBinary:
    case Type.ListView:
    case Type.LargeListView:
      return inner(3);
    case Type.Utf8View:
    case Type.BinaryView:
      return 2 + (variadic.shift() ?? 0);
    default:
      return inner(2);
  }
}

const nodesOf = (type: DataType): number => childrenOf(type).reduce((sum, child) => sum + nodesOf(child), 1);

/** The dictionaries that a column needs, by id, with the types of their entries. */
export const dictionariesOf = (type: DataType): [id: number, entries: DataType][] =>
  type.typeId === Type.Dictionary
    ? [[type.id, type.dictionary], ...dictionariesOf(type.dictionary)]
    : childrenOf(type).flatMap(dictionariesOf);

/** A column's share of a header, and the bytes of the file that it names. */
export interface Column extends Pick<RecordBatch, 'nodes' | 'regions' | 'variadic'> {
  type: DataType;
  span: Span;
}

export function columnsIn({ bodyStart, end }: Message, header: RecordBatch, types: readonly DataType[]): Column[] {
  const counts = [...header.variadic];
  let [node, region] = [0, 0];
  return types.map((type) => {
    const firstCount = header.variadic.length - counts.length;
    const regions = header.regions.slice(region, (region += buffersOf(type, counts)));
    const variadic = header.variadic.slice(firstCount, header.variadic.length - counts.length);
    const used = regions.filter(({ length }) => length > 0);
    const from = used.reduce((least, { offset }) => Math.min(least, offset), used.at(0)?.offset ?? 0);
    const to = used.reduce((most, { offset, length }) => Math.max(most, offset + length), from);
    if (from < 0 || bodyStart + to > end) throw new Error('a column lies outside its batch');
    const nodes = header.nodes.slice(node, (node += nodesOf(type)));
    return { type, nodes, regions, variadic, span: [bodyStart + from, bodyStart + to] };
  });
}

/** Neighbours become one span. */
export function joinSpans(spans: readonly Span[]): Span[] {
  const joined: Span[] = [];
  for (const [start, end] of spans.filter(([from, to]) => from < to).sort((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && start <= last[1] + MAX_GAP_BYTES) last[1] = Math.max(last[1], end);
    else joined.push([start, end]);
  }
  return joined;
}

/** Reads the columns' bytes into one buffer, and gives their regions there. */
function readBody(file: ByteReader, bodyStart: number, columns: Column[]): Pick<RecordBatch, 'body' | 'regions'> {
  const [parts, places] = [joinSpans(columns.map(({ span }) => span)), [0]];
  for (const [at, [start, end]] of parts.entries())
    places.push(places[at] + Math.ceil((end - start) / ALIGNMENT) * ALIGNMENT);
  const body = new Uint8Array(places[parts.length]);
  parts.forEach(([start, end], at) => file.readInto(body.subarray(places[at], places[at] + end - start), start));

  const shifts = new Map<Column, number>();
  let part = 0;
  for (const column of columns.filter(({ span }) => span[0] < span[1]).sort((a, b) => a.span[0] - b.span[0])) {
    while (parts[part][1] < column.span[1]) part++;
    shifts.set(column, bodyStart - parts[part][0] + places[part]);
  }
  const regions = columns.flatMap((column) =>
    column.regions.map(({ offset, length }) => ({ offset: length && offset + (shifts.get(column) ?? 0), length })),
  );
  return { body, regions };
}

/** flechette would decode the whole dictionary for each batch, so it is given only the indices. */
function withoutDictionaries(type: DataType): DataType {
  if (type.typeId === Type.Dictionary) return type.indices;
  if (!('children' in type)) return type;
  const children = type.children.map((child) => field(child.name, withoutDictionaries(child.type)));
  return { ...type, children } as DataType;
}

type Dictionaries = ReadonlyMap<number, Dictionary>;

function restoreDictionaries(batch: Batch, type: DataType, dictionaries: Dictionaries): void {
  batch.type = type;
  if (type.typeId === Type.Dictionary) dictionaryByBatch.set(batch, dictionaries.get(type.id));
  childrenOf(type).forEach((child, at) => restoreDictionaries(batch.children[at] as Batch, child, dictionaries));
}

/** Undefined for each if the batch has no rows. */
export function decodeColumns(
  file: ByteReader,
  { bodyStart }: Message,
  { length, compression }: RecordBatch,
  columns: Column[],
  dictionaries: Dictionaries,
): (Batch | undefined)[] {
  const fields = columns.map(({ type }) => field('', withoutDictionaries(type)));
  const record = {
    length,
    compression,
    nodes: columns.flatMap(({ nodes }) => nodes),
    variadic: columns.flatMap(({ variadic }) => variadic),
    ...readBody(file, bodyStart, columns),
  };
  const table = createTable({ schema: { fields }, dictionaries: [], records: [record], metadata: null }, AS_STORED);
  return columns.map(({ type }, at) => {
    const batch = (table.getChildAt(at).data as Batch[]).at(0);
    if (batch) restoreDictionaries(batch, type, dictionaries);
    return batch;
  });
}
