import { FeedError } from '../../../errors';
import type { Look } from '../../ahead';
import { type ByteReader, describeStart, notOfFormat, readBytes } from '../../storage';
import { type Bounds, type ByteRange, type Footer, type Piece, type TableFormat } from '../format';
import { inColumn } from '../in-column';
import { assemble } from './assemble';
import { LeafReader } from './leaf-reader';
import { type FileMetadata, parquetMetadata, parquetSchema, type SchemaElement, type SchemaTree } from './library';
import { CODECS, PageReader, Scratch } from './pages';
import { decimalIn, type LeafShape, leavesOf, type Shape, shapeOf } from './schema';

const TRAILER_BYTES = 8;
const same = <T>(value: T): T => value;
/** Statistics of times stay numbers, as the values do. */
const PARSERS = {
  timestampFromMilliseconds: same,
  timestampFromMicroseconds: same,
  timestampFromNanoseconds: same,
  dateFromDays: same,
};

type RowGroup = FileMetadata['row_groups'][number];

function* metadataOf(file: ByteReader): Look<FileMetadata> {
  const trailer = readBytes(file, Math.max(0, file.bytes - TRAILER_BYTES), TRAILER_BYTES);
  const magic = trailer.toString('latin1', 4);
  if (magic === 'PARE') throw new FeedError('UNIMPLEMENTED', `${file.path} is encrypted. Write it without encryption`);
  if (magic !== 'PAR1') {
    const head = readBytes(file, 0, 64);
    if (head.toString('latin1', 0, 4) === 'PAR1') throw new Error('it is cut short, or still being written');
    const isPointer = head.toString('latin1').startsWith('version https://git-lfs');
    throw notOfFormat(
      file.path,
      'a Parquet file',
      isPointer ? 'it is a pointer of Git LFS. Run git lfs pull' : describeStart(head),
    );
  }
  const start = file.bytes - TRAILER_BYTES - trailer.readUInt32LE(0);
  if (start < 0) throw new Error('its footer is longer than the file');
  yield [start, file.bytes];
  const footer = Buffer.allocUnsafeSlow(file.bytes - start);
  file.readInto(footer, start);
  return parquetMetadata(footer.buffer, { parsers: PARSERS, geoparquet: false });
}

/** By column: its leaves, each with the place of its chunk in a row group. */
type Leaves = Map<string, [at: number, leaf: LeafShape][]>;

function pieceOf({ num_rows, columns: chunks }: RowGroup, file: ByteReader, leaves: Leaves): Piece {
  const chunksOf = (columns: readonly string[]) =>
    columns.flatMap((name) => (leaves.get(name) ?? []).map(([at]) => ({ name, chunk: chunks.at(at) })));
  const rangeOf = ({ name, chunk }: ReturnType<typeof chunksOf>[number]): ByteRange => {
    const refuse = (problem: string): FeedError =>
      new FeedError('UNIMPLEMENTED', `Column "${name}" of ${file.path} ${problem}`);
    if (!chunk?.meta_data || chunk.crypto_metadata)
      throw refuse('is encrypted. Leave it out with the option "columns"');
    if (chunk.file_path) throw refuse(`lies in another file, ${chunk.file_path}. Name the files that hold the data`);
    const {
      codec,
      data_page_offset: data,
      dictionary_page_offset: dictionary,
      total_compressed_size: bytes,
    } = chunk.meta_data;
    if (!CODECS.includes(codec)) throw refuse(`is compressed with ${codec}. Write the file with snappy or zstd`);
    if (chunk.meta_data.num_values < num_rows) throw new Error(`its column "${name}" has fewer values than rows`);
    // Some writers give 0 for a dictionary that is not there.
    const start = Number(dictionary && dictionary < data ? dictionary : data);
    if (!(start >= 0 && bytes >= 0 && start + Number(bytes) <= file.bytes))
      throw new Error(`its column "${name}" lies outside it`);
    return [start, start + Number(bytes), CODECS.indexOf(codec)];
  };
  return {
    rows: Number(num_rows),
    bytesOf: (columns) =>
      chunksOf(columns).reduce((sum, { chunk }) => {
        const { total_uncompressed_size: bytes = 0, num_values: values = 0, type } = chunk?.meta_data ?? {};
        // A dictionary hides how large the values are.
        return sum + Math.max(Number(bytes), (type === 'INT64' || type === 'DOUBLE' ? 8 : 4) * Number(values));
      }, 0),
    rangesOf: (columns) => chunksOf(columns).map(rangeOf),
    boundsOf(wanted): Bounds | undefined {
      const found = leaves
        .get(wanted[0])
        ?.find(([, { path }]) => path.length === wanted.length && path.every((name, depth) => name === wanted[depth]));
      if (!found || decimalIn(found[1].element) || found[1].element.type === 'INT96') return undefined;
      const statistics = chunks.at(found[0])?.meta_data?.statistics;
      // The older `min` and `max` were often in the wrong order.
      return (
        statistics && { min: statistics.min_value, max: statistics.max_value, nulls: Number(statistics.null_count) }
      );
    },
  };
}

const elementsOf = ({ element, children }: SchemaTree): SchemaElement[] => [element, ...children.flatMap(elementsOf)];

function* look(file: ByteReader): Look<Footer> {
  const metadata = yield* metadataOf(file);
  const { children } = parquetSchema(metadata);
  const shapes = children.map((child) => shapeOf(child));
  const leaves: Leaves = new Map(children.map(({ element }) => [element.name, []]));
  const stored = shapes.flatMap(leavesOf).filter(({ element }) => element.type);
  stored.forEach((leaf, at) => leaves.get(leaf.path[0])?.push([at, leaf]));
  const byName = new Map(children.map((child) => [child.element.name, child]));
  return {
    fields: children.map(({ element }, at) => [element.name, shapes[at].type]),
    pieces: metadata.row_groups.map((group) => pieceOf(group, file, leaves)),
    schemaOf(columns) {
      const wanted = columns.flatMap((name) => byName.get(name) ?? []);
      return JSON.stringify([{ name: '', num_children: wanted.length }, ...wanted.flatMap(elementsOf)]);
    },
  };
}

let last: { schema: string; shapes: Shape[] } | undefined;

function shapesOf(schema: string): Shape[] {
  if (last?.schema !== schema) {
    const { children } = parquetSchema({ schema: JSON.parse(schema) as SchemaElement[] });
    last = { schema, shapes: children.map((child) => shapeOf(child)) };
  }
  return last.shapes;
}

export const parquet: TableFormat = {
  ending: /\.(parquet|parq|pq)$/i,
  // The header of a list's page does not say how many rows it has.
  skips: (schema) =>
    shapesOf(schema)
      .flatMap(leavesOf)
      .every(({ repetition }) => repetition === 0),
  look,
  *read(file, { schema, columns, ranges, windows, skip, rows, rowsPerBlock }) {
    const [shapes, packed] = [shapesOf(schema), new Scratch()];
    const readers = new Map(
      shapes
        .flatMap(leavesOf)
        .map((leaf, at) => [leaf, new LeafReader(leaf, new PageReader(file, ranges[at], windows[at], packed))]),
    );
    const read = (shape: Shape, count: number) =>
      assemble(shape, new Map(leavesOf(shape).map((leaf) => [leaf, (readers.get(leaf) as LeafReader).take(count)])));
    try {
      for (const [{ path }, reader] of readers) inColumn(path[0], () => reader.skip(skip));
      for (let done = 0; done < rows; done += rowsPerBlock) {
        const count = Math.min(rowsPerBlock, rows - done);
        yield [count, shapes.map((shape, at) => inColumn(columns[at], () => read(shape, count)))];
      }
    } finally {
      for (const reader of readers.values()) reader.close();
      packed.free();
    }
  },
};
