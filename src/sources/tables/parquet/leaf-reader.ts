import { dtypeOfTypedArray, type RealDType, type TypedArray } from '../../../element/dtype';
import { giveBack } from '../../../element/garbage';
import { allocateBuffer } from '../../../element/memory';
import type { Element } from '../../../element/types';
import { native } from '../../../native/addon';
import type { ScalarType } from '../column-type';
import { allocateValues, dtypeInRow, type Values } from '../vector';
import type { PageHeader } from './library';
import { type PageReader, Scratch } from './pages';
import type { LeafShape } from './schema';
import { decodeValues } from './values';

/** Far more than any writer puts in one page, and little enough to allocate on a damaged header's word. */
const MAX_PAGE_ENTRIES = 1 << 28;

/** The entries of one leaf for some whole rows. Levels are left out where they are all the highest, or all zero. */
export interface Entries {
  count: number;
  definition?: Uint8Array;
  repetition?: Buffer;
  dtype: ScalarType['dtype'];
  /** One for each entry that is not null. */
  values: Values;
}

interface Page {
  count: number;
  definition?: Buffer;
  repetition?: Buffer;
  /** With `indices`, it is the dictionary. */
  values: Values;
  indices?: Uint32Array;
  /** How many entries and values have been taken. */
  at: number;
  valueAt: number;
}

function countAtLeast(levels: Uint8Array, start: number, end: number, least: number): number {
  let count = 0;
  for (let at = start; at < end; at++) if (levels[at] >= least) count++;
  return count;
}

const dtypeOf = (numbers: TypedArray): RealDType => dtypeOfTypedArray(numbers) as RealDType;

/** Into the same kind of array. Numbers are converted as they are copied. */
function copyInto(out: Values, to: number, values: Values, from: number, count: number): void {
  if (Array.isArray(values)) {
    for (let at = 0; at < count; at++) (out as Element[])[to + at] = values[from + at];
    return;
  }
  const target = (out as TypedArray).subarray(to, to + count);
  native.convert(values.subarray(from, from + count), dtypeOf(values), 1, [{ to: dtypeOf(target) }], target);
}

function lookUpInto(out: Values, to: number, dictionary: Values, indices: Uint32Array): void {
  if (!Array.isArray(dictionary)) {
    const target = (out as TypedArray).subarray(to, to + indices.length);
    native.lookUp(dictionary, dtypeOf(dictionary), indices, dtypeOf(target), target);
    return;
  }
  for (let at = 0; at < indices.length; at++) {
    if (indices[at] >= dictionary.length) throw new Error('a page names an entry that its dictionary lacks');
    (out as Element[])[to + at] = dictionary[indices[at]];
  }
}

/** Passes a page's entries up to `end`, which have `count` values. */
function moveValues(page: Page, end: number, count: number, out: Values, to: number): void {
  const { valueAt, indices, values } = page;
  if (indices) lookUpInto(out, to, values, indices.subarray(valueAt, valueAt + count));
  else copyInto(out, to, values, valueAt, count);
  [page.at, page.valueAt] = [end, valueAt + count];
}

const joinLevels = (parts: Entries[], pick: (part: Entries) => Uint8Array): Buffer => Buffer.concat(parts.map(pick));

/** Reads one leaf of a row group, any number of rows at a time. */
export class LeafReader {
  readonly #dtype: ScalarType['dtype'];
  readonly #scratch = { page: new Scratch(), dictionary: new Scratch(), indices: new Scratch() };
  #dictionary: Values | undefined;
  #page: Page | undefined;
  /** The levels of the pages up to the current one. What `take` gives has views of them, until the next is asked for. */
  readonly #repetitions: Buffer[] = [];

  constructor(
    private readonly leaf: LeafShape,
    private readonly pages: PageReader,
  ) {
    this.#dtype = leaf.type.kind === 'scalar' ? dtypeInRow(leaf.type, leaf.inList) : 'string';
  }

  take(rows: number): Entries {
    return this.leaf.repetition > 0 ? this.#takeLists(rows) : this.#takeFlat(rows);
  }

  /** For a leaf that is in no list, before anything is taken. */
  skip(rows: number): void {
    if (rows === 0) return;
    let left = rows;
    const page = this.#pageWithEntries(({ data_page_header: first, data_page_header_v2: second }) => {
      const count = (first ?? second)?.num_values ?? 0;
      if (!(count >= 0 && count <= left)) return false;
      left -= count;
      return true;
    });
    if (!page) throw new Error('it has fewer rows than its row group');
    [page.at, page.valueAt] = [
      left,
      page.definition ? countAtLeast(page.definition, 0, left, this.leaf.present) : left,
    ];
  }

  close(): void {
    this.pages.close();
    for (const scratch of Object.values(this.#scratch)) scratch.free();
    for (const { buffer } of this.#repetitions.splice(0)) giveBack(buffer);
  }

  /** The values of all pages go straight to their places. */
  #takeFlat(rows: number): Entries {
    const room = allocateValues(this.#dtype, rows);
    let definition: Uint8Array | undefined;
    let filled = 0;
    for (let done = 0; done < rows;) {
      const page = this.#pageWithEntries();
      if (!page) throw new Error('it has fewer rows than its row group');
      const { at } = page;
      const end = Math.min(page.count, at + rows - done);
      const count = this.#countValues(page, end);
      if (page.definition && count < end - at)
        (definition ??= new Uint8Array(rows).fill(this.leaf.present)).set(page.definition.subarray(at, end), done);
      moveValues(page, end, count, room, filled);
      [done, filled] = [done + end - at, filled + count];
    }
    const values = filled === rows ? room : Array.isArray(room) ? room.slice(0, filled) : room.subarray(0, filled);
    return { count: rows, definition, dtype: this.#dtype, values };
  }

  #takeLists(rows: number): Entries {
    for (const { buffer } of this.#repetitions.splice(0, this.#repetitions.length - 1)) giveBack(buffer);
    const parts: Entries[] = [];
    // A row may go on in the next page, so a list is whole only once the next has begun.
    for (let left = rows, end = -1; end < 0;) {
      const page = this.#pageWithEntries();
      if (!page && left > 0) throw new Error('it has fewer rows than its row group');
      if (!page) break;
      const repetition = page.repetition as Buffer;
      for (end = repetition.indexOf(0, page.at); left > 0 && end >= 0; left--) end = repetition.indexOf(0, end + 1);
      if (end !== page.at) parts.push(this.#takeFrom(page, end < 0 ? page.count : end));
    }
    return parts.length === 1 ? parts[0] : this.#join(parts);
  }

  #countValues({ definition, at }: Page, end: number): number {
    return definition ? countAtLeast(definition, at, end, this.leaf.present) : end - at;
  }

  #takeFrom(page: Page, end: number): Entries {
    const [{ at }, count] = [page, this.#countValues(page, end)];
    const values = allocateValues(this.#dtype, count);
    moveValues(page, end, count, values, 0);
    const definition = count < end - at ? page.definition?.subarray(at, end) : undefined;
    return { count: end - at, definition, repetition: page.repetition?.subarray(at, end), dtype: this.#dtype, values };
  }

  #join(parts: Entries[]): Entries {
    const values = allocateValues(
      this.#dtype,
      parts.reduce((sum, part) => sum + part.values.length, 0),
    );
    let filled = 0;
    for (const part of parts) {
      copyInto(values, filled, part.values, 0, part.values.length);
      filled += part.values.length;
      if (!Array.isArray(part.values)) giveBack(part.values.buffer);
    }
    return {
      count: parts.reduce((sum, { count }) => sum + count, 0),
      definition: parts.some(({ definition }) => definition)
        ? joinLevels(parts, ({ definition, count }) => definition ?? Buffer.alloc(count, this.leaf.present))
        : undefined,
      repetition: joinLevels(parts, (part) => part.repetition as Buffer),
      dtype: this.#dtype,
      values,
    };
  }

  #pageWithEntries(passesOver?: (header: PageHeader) => boolean): Page | undefined {
    // Rows keep views of their bytes.
    const allocatePage = (bytes: number, { type }: PageHeader): Buffer =>
      this.#dtype === 'bytes'
        ? Buffer.allocUnsafeSlow(bytes)
        : this.#scratch[type === 'DICTIONARY_PAGE' ? 'dictionary' : 'page'].take(bytes);
    while (!this.#page || this.#page.at === this.#page.count) {
      const next = this.pages.next(allocatePage, passesOver);
      if (!next) return undefined;
      const [header, content] = next;
      if (header.type === 'DICTIONARY_PAGE') this.#dictionary = this.#readDictionary(next);
      else if (header.type !== 'INDEX_PAGE') this.#page = this.#readPage(header, content);
    }
    return this.#page;
  }

  #readDictionary(page: ReturnType<PageReader['next']>): Values {
    if (page?.[0].type !== 'DICTIONARY_PAGE') throw new Error('it lacks its dictionary');
    const [{ dictionary_page_header: header }, content] = page;
    const count = header?.num_values ?? 0;
    if (!(count >= 0 && count <= 8 * content.length)) throw new Error('a dictionary has fewer values than it says');
    return this.leaf.type.kind === 'null' ? [] : decodeValues(content, count, 'PLAIN', this.leaf);
  }

  #readPage({ data_page_header: first, data_page_header_v2: second }: PageHeader, content: Buffer): Page {
    const { num_values: count = -1, encoding = 'PLAIN' } = first ?? second ?? {};
    if (!(count >= 0 && count <= MAX_PAGE_ENTRIES)) throw new Error("a page's header is not sound");
    let rest = content;
    const readLevels = (highest: number, givenBytes: number | undefined): [levels?: Buffer, least?: number] => {
      const start = givenBytes === undefined && highest > 0 ? 4 : 0;
      const end = start + (givenBytes ?? (highest > 0 ? rest.readUInt32LE(0) : 0));
      const packed = rest.subarray(start, end);
      rest = rest.subarray(end);
      if (highest === 0) return [];
      const levels = allocateBuffer(count);
      return [levels, native.decodeHybrid(packed, 32 - Math.clz32(highest), levels)];
    };
    const { leaf } = this;
    const [repetition] = readLevels(leaf.repetition, second?.repetition_levels_byte_length);
    if (repetition) this.#repetitions.push(repetition);
    const [levels, least = 0] = readLevels(leaf.present, second?.definition_levels_byte_length);
    const definition = least < leaf.present ? levels : undefined;
    if (levels && !definition) giveBack(levels.buffer);
    const defined = definition ? countAtLeast(definition, 0, count, leaf.present) : count;

    const page = { count, definition, repetition, at: 0, valueAt: 0 };
    if (defined === 0 || leaf.type.kind === 'null') return { ...page, values: [] };
    if (!encoding.endsWith('_DICTIONARY')) {
      // A writer whose dictionary has grown too large does not go back to it.
      this.#dictionary = undefined;
      return { ...page, values: decodeValues(rest, defined, encoding, leaf) };
    }
    this.#dictionary ??= this.#readDictionary(this.pages.first());
    const indices = new Uint32Array(this.#scratch.indices.take(4 * defined).buffer, 0, defined);
    native.decodeHybrid(rest.subarray(1), rest[0], indices);
    return { ...page, values: this.#dictionary, indices };
  }
}
