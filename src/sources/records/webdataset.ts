import { isUtf8 } from 'node:buffer';
import { NDArray } from '../../element/ndarray';
import { setKey } from '../../element/nest';
import type { Element } from '../../element/types';
import { describe, FeedError, hasCode, messageOf } from '../../errors';
import type { WebDatasetSettings, Wrapping } from '../../graph/file-args';
import { decodeNpy } from '../arrays/npy';
import { type ByteReader, describeStart, notOfFormat, readBytes } from '../storage';
import { contentOf, headOf, packingOf } from '../streams';
import { parseJson } from '../text/json';
import { decodeEach, falseBoundary, placeOf, type RecordFiles, type RecordFormat, tooLong, viewOf } from './format';
import { isSeekable, piecesOf } from './read';
import { firstOf } from './sample';
import { memberAt } from './tar';
import { TAR_BLOCK_BYTES } from './tar-header';
import { hasOnlyHidden, LeftOut, orderCheck, partsOf } from './webdataset-members';

const SEARCH_BYTES = 64 << 10;
const MAGIC_OFFSET = 257;
const TAIL_BYTES = 1 << 20;

const readerOf = (bytes: Buffer) => (offset: number, length: number) => bytes.subarray(offset, offset + length);

export const isTar = (head: Buffer): boolean =>
  head.length >= TAR_BLOCK_BYTES && memberAt(readerOf(head.subarray(0, TAR_BLOCK_BYTES)), 0) !== 'damaged';

export function tarWrapping(file: ByteReader): Wrapping {
  if (isTar(readBytes(file, 0, TAR_BLOCK_BYTES))) return {};
  const packing = packingOf(file);
  const head = headOf(contentOf(file, packing), TAR_BLOCK_BYTES);
  if (!isTar(head)) throw notOfFormat(file.path, 'a tar archive', describeStart(head));
  return { packing };
}

function textOf(bytes: Buffer): string {
  if (!isUtf8(bytes)) throw new Error('it is not UTF-8');
  return bytes.toString().replace(/^\ufeff/, '');
}

function integerOf(bytes: Buffer): number {
  const text = textOf(bytes).trim();
  if (!/^-?\d{1,15}$/.test(text)) throw new Error(`${describe(text)} is not an integer of at most 15 digits`);
  return Number(text);
}

const DECODERS = new Map<string, (bytes: Buffer) => Element>([
  ['cls', integerOf],
  ['cls2', integerOf],
  ['index', integerOf],
  ['txt', textOf],
  ['text', textOf],
  ['json', (bytes) => parseJson(textOf(bytes)).value],
  ['npy', decodeNpy],
]);

/** The first start of a sample that follows from the members at `start` alone. */
function sampleAfter(reader: ByteReader, start: number, before: number, hidden?: boolean): number | undefined {
  let key: string | undefined;
  for (let at = start, lastEnd = start; lastEnd < before;) {
    const member = memberAt((offset, length) => readBytes(reader, offset, length), at);
    if (typeof member === 'string') return undefined;
    // The first may have a long name in a header before it.
    const parts = at === start ? undefined : partsOf(member, hidden);
    if (parts && key !== undefined && parts.key !== key) return lastEnd;
    at = member.end;
    if (parts) [key, lastEnd] = [parts.key, at];
  }
  return undefined;
}

export function webDatasetFormat(source: RecordFiles, { decode: decodes, hidden }: WebDatasetSettings): RecordFormat {
  const checkOrder = orderCheck(source, hidden);
  const sampleOf = (bytes: Buffer, placeAt: (offset: number) => string): Element => {
    if (bytes.length === 0) {
      throw new FeedError(
        'DATA_LOSS',
        `The archive is cut short: no end blocks follow the sample at ${placeAt(0)}, which may lack members. ` +
          'Get the file again, or close the writer that made it',
      );
    }
    const sample: Record<string, Element> = {};
    for (let at = 0; at < bytes.length;) {
      const member = memberAt(readerOf(bytes), at);
      const refuse = (problem: string, code: FeedError['code'] = 'INVALID_ARGUMENT'): FeedError =>
        new FeedError(code, `The member at ${placeAt(at)} ${problem}`);
      if (typeof member === 'string' || member.dataEnd > bytes.length) {
        const fault = member === 'damaged' ? 'its header is not sound' : 'it is cut short';
        throw refuse(`is damaged: ${fault}. Get the file again`, 'DATA_LOSS');
      }
      const parts = partsOf(member, hidden);
      if (parts) {
        const name = JSON.stringify(member.path);
        if (member.isLink) throw refuse(`(${name}) is a link. Make the archive with tar -h --hard-dereference`);
        if (member.isSparse) throw refuse(`(${name}) is sparse. Make the archive without tar's --sparse`);
        if (Object.hasOwn(sample, parts.field)) throw refuse(`(${name}) repeats a name of its sample`);
        sample.__key__ = parts.key;
        const decoder = decodes ? DECODERS.get(parts.field.replace(/.*\./, '')) : undefined;
        const data = viewOf(bytes, member.dataStart, member.dataEnd);
        try {
          const value = decoder?.(bytes.subarray(member.dataStart, member.dataEnd));
          setKey(sample, parts.field, decoder ? value : new NDArray('uint8', [data.length], data));
        } catch (error) {
          throw refuse(`(${name}) cannot be decoded: ${messageOf(error)}. For its bytes, pass decode: false`);
        }
      }
      at = member.end;
    }
    return sample;
  };

  return {
    *frame(cursor, file, cut) {
      const read = (offset: number, length: number): Buffer => {
        cursor.reach(offset + length);
        return cursor.bytes.subarray(offset, offset + length);
      };
      let [starts, ends]: number[][] = [[], []];
      let open: { key: string; start: number; end: number; fields: string } | undefined;
      let at = 0;
      let hasEnded = false;
      const leftOut = new LeftOut(source, file, hidden);
      let mayLackSamples = !cut && cursor.offset === 0;
      const close = (): void => {
        if (!open) return;
        checkOrder(open.fields, file);
        [starts[starts.length], ends[ends.length], open, mayLackSamples] = [open.start, open.end, undefined, false];
      };
      for (let batchBytes = 0; cursor.reach(at + 1);) {
        const member = memberAt(read, at);
        hasEnded = member === 'end';
        if (member === 'end') {
          // Archives may lie end to end, with zeros between them.
          close();
          at += TAR_BLOCK_BYTES;
        } else {
          const parts = typeof member === 'string' ? undefined : partsOf(member, hidden);
          if (parts && parts.key !== open?.key) close();
          const start = open?.start ?? at;
          if (typeof member !== 'string' && member.dataEnd - start > source.maxRecordBytes)
            throw tooLong(source, file, cursor.offset + start);
          if (typeof member === 'string' || !cursor.reach(member.dataEnd)) {
            if (cut && member !== 'damaged') throw falseBoundary(source, file, cursor.offset + at);
            // The sample may have had more members, so it fails as a whole.
            starts.push(start);
            ends.push(Math.min(cursor.bytes.length, typeof member === 'string' ? at + TAR_BLOCK_BYTES : Infinity));
            yield { bytes: cursor.bytes, starts, ends };
            return;
          }
          if (parts)
            open = { key: parts.key, start, end: member.dataEnd, fields: `${open?.fields ?? ''}/${parts.field}` };
          else leftOut.add(member);
          at = member.end;
        }
        const done = open?.start ?? Math.min(at, cursor.bytes.length);
        if (done <= batchBytes) continue;
        yield { bytes: cursor.bytes, starts, ends };
        cursor.pass(done);
        [starts, ends, at, batchBytes] = [[], [], at - done, SEARCH_BYTES];
        if (open) open = { ...open, start: 0, end: open.end - done };
      }
      if (cut || hasEnded) {
        close();
        leftOut.report(mayLackSamples);
      } else {
        // An empty record stands for the last sample of an archive that is cut short between two members.
        const start = open?.start ?? Math.min(at, cursor.bytes.length);
        starts.push(start);
        ends.push(start);
      }
      yield { bytes: cursor.bytes, starts, ends };
    },

    boundary(reader, _file, from, before) {
      const first = Math.ceil(from / TAR_BLOCK_BYTES) * TAR_BLOCK_BYTES;
      for (let offset = first; offset < before; offset += SEARCH_BYTES) {
        const window = readBytes(reader, offset, SEARCH_BYTES);
        for (let at = 0; at < window.length; at += TAR_BLOCK_BYTES) {
          if (
            window.toString('latin1', at + MAGIC_OFFSET, at + MAGIC_OFFSET + 5) === 'ustar' &&
            isTar(window.subarray(at))
          )
            return sampleAfter(reader, offset + at, before, hidden);
        }
      }
      return undefined;
    },

    decode(pieces) {
      const { bytes, starts, ends, files, offsets } = pieces;
      const decoded = decodeEach(pieces, (at) =>
        sampleOf(bytes.subarray(starts[at], ends[at]), (offset) => placeOf(source, files[at], offsets[at] + offset)),
      );
      return { ...decoded, shared: true };
    },
  };
}

export function inferWebDatasetSettings(source: RecordFiles, options: Partial<WebDatasetSettings>): WebDatasetSettings {
  const settings = {
    decode: options.decode ?? true,
    hidden: options.hidden ?? (hasOnlyHidden(source, 0) || undefined),
  };
  // An archive with all of one field before all of another would otherwise show that only late in the epoch.
  const last = Math.floor(source.files[0].bytes / TAIL_BYTES);
  if (isSeekable(source, 0) && last > 1) {
    const format = webDatasetFormat(source, settings);
    try {
      for (const split of [0, last - 1, last])
        Array.from(firstOf(piecesOf(source, format, 0, { first: split, count: 1, splitBytes: TAIL_BYTES }), 0));
    } catch (error) {
      // Splits of this size may begin inside a member, and those of the iteration not.
      if (!hasCode(error, 'FAILED_PRECONDITION', 'RESOURCE_EXHAUSTED')) throw error;
    }
  }
  return settings;
}
