import { resolve } from 'node:path';
import { encodeExample, type FeatureKind } from '../element/example';
import { NDArray } from '../element/ndarray';
import type { Element } from '../element/types';
import { FeedError, invalid, messageOf, toFeedError } from '../errors';
import { aPath } from '../graph/file-url';
import { TFRECORD_COMPRESSIONS, type TFRecordCompression, writeRecords } from '../sources/records/tfrecord-writer';
import { checkOptions, oneOf } from '../util/checks';
import { confined } from '../util/confinement';
import { withProgress } from '../util/progress';

export interface WriteTFRecordOptions {
  /** Default: 'gzip' for a name that ends in .gz, 'zlib' for .zz or .zlib, and otherwise 'none'. */
  compression?: TFRecordCompression;
}

const OWNER = 'writeTFRecord()';

function recordOf(element: Element, kinds: Map<string, FeatureKind>): Uint8Array {
  if (typeof element === 'string') return Buffer.from(element);
  if (element instanceof NDArray) {
    const { dtype, shape, data } = element;
    if (dtype === 'uint8' && shape.length === 1) return data as Uint8Array;
    if ((dtype === 'bytes' || dtype === 'string') && shape.length === 0) return Buffer.from(data[0] as string);
  }
  return encodeExample(element, kinds);
}

async function* recordsOf(
  elements: AsyncIterable<Element>,
  onDone: (count: number) => void,
): AsyncGenerator<Uint8Array> {
  const kinds = new Map<string, FeatureKind>();
  let count = 0;
  for await (const element of elements) {
    let record: Uint8Array;
    try {
      record = recordOf(element, kinds);
    } catch (cause) {
      throw new FeedError(toFeedError(cause).code, `${OWNER} failed on element ${count}: ${messageOf(cause)}`, {
        cause,
      });
    }
    yield record;
    onDone(++count);
  }
}

export async function writeTFRecord(
  elements: AsyncIterable<Element>,
  total: number | null,
  target: unknown,
  options: unknown,
): Promise<number> {
  if (Array.isArray(target)) throw invalid('one path', OWNER, target);
  const path = resolve(confined(aPath(target, `the path of ${OWNER}`)));
  const byName = /\.gz$/i.test(path) ? 'gzip' : /\.(zz|zlib)$/i.test(path) ? 'zlib' : 'none';
  const { compression = byName } = checkOptions(options, OWNER, { compression: oneOf(TFRECORD_COMPRESSIONS) });
  if (/\.zstd?$/i.test(path))
    throw invalid('a name without .zst, as TensorFlow reads only gzip and zlib,', OWNER, path);
  return withProgress('Writing', 'record', (report) => {
    const records = recordsOf(elements, (count) => report(count, total ? count / total : undefined));
    return writeRecords(path, records, compression);
  });
}
