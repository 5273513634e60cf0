import { hasCode } from '../errors';
import type { ArrayArgs, RecordFormatArgs, TableArgs } from '../graph/file-args';
import { withoutQuery } from '../util/urls';
import { isIdx } from './arrays/idx';
import { isNpy } from './arrays/npy';
import { isZip } from './arrays/npz';
import { isSafetensors } from './arrays/safetensors';
import { tfRecordWrapping } from './records/tfrecord';
import { isTar } from './records/webdataset';
import { type ByteReader, notOfFormat } from './storage';
import { contentOf, headOf, packingOf } from './streams';

export type FileFormat = ArrayArgs['format'] | RecordFormatArgs['format'] | TableArgs['format'];

const HEAD_BYTES = 512;
/** JPEG, PNG, WebP, GIF and BMP. Text may begin with BM too, so the size of the header must follow. */
const IMAGE_START = /^(\xff\xd8\xff|\x89PNG|RIFF.{4}WEBP|GIF8[79]a|BM.{12}[\f(48@l|]\0{3})/s;

const BY_CONTENT: [FileFormat, (head: Buffer) => boolean][] = [
  ['parquet', (head) => head.toString('latin1').startsWith('PAR1\x15')],
  ['arrow', (head) => /^(ARROW1\0|\xff{4})/.test(head.toString('latin1', 0, 7))],
  ['npy', isNpy],
  ['npz', isZip],
  ['safetensors', isSafetensors],
  ['webDataset', isTar],
  ['idx', isIdx],
];

const BY_NAME: [FileFormat, RegExp][] = [
  ['parquet', /\.parquet$/i],
  ['csv', /\.(csv|tsv|psv)$/i],
  ['jsonLines', /\.(jsonl?|ndjson)$/i],
  ['tfRecord', /\.tfrec(ords?)?(-\d+-of-\d+)?$/i],
];

function isTfRecord(file: ByteReader): boolean {
  try {
    const { packing } = tfRecordWrapping(file);
    return headOf(contentOf(file, packing), 1).length > 0;
  } catch (error) {
    if (hasCode(error, 'INVALID_ARGUMENT', 'DATA_LOSS')) return false;
    throw error;
  }
}

/** Binary formats show in their first bytes. Kinds of text are told by name. */
export function detectFormat(file: ByteReader): FileFormat {
  const name = withoutQuery(file.path).replace(/\.(gz|zst)$/i, '');
  const head = headOf(contentOf(file, packingOf(file)), HEAD_BYTES);
  if (IMAGE_START.test(head.toString('latin1')))
    throw notOfFormat(file.path, 'a dataset', 'it is one image. Name the folder that holds the images');
  // A record's length may look like the start of an IDX file, and an archive may hold records.
  const found = BY_CONTENT.find(([, matches]) => matches(head))?.[0];
  if ((found === undefined || found === 'idx') && isTfRecord(file)) return 'tfRecord';
  return found ?? BY_NAME.find(([, pattern]) => pattern.test(name))?.[0] ?? 'textLines';
}
