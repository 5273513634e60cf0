import { FeedError } from '../../errors';
import type { NodeOf } from '../../graph/node';
import { isWhollyDigested } from '../frozen';
import { MAX_INDEXED_BYTES } from './describe';
import { buildIndex } from './read';
import { formatOf } from './source';

/** Whether an edit could move a record and leave the digests alone, in files that are quick to index again. */
export function mayOutliveIndex({ files, args }: NodeOf<'records'>): boolean {
  const total = files.reduce((sum, { bytes }) => sum + bytes, 0);
  return args.count !== undefined && total <= MAX_INDEXED_BYTES && !files.every(isWhollyDigested);
}

/** Throws unless every record still lies where the node's index has it. */
export async function checkIndex({ files, args, data }: NodeOf<'records'>): Promise<void> {
  const source = { ...args, files };
  const [now, then] = [buildIndex(source, formatOf(source, args)), await data?.load()];
  const moved = files.find((_, file) =>
    (['starts', 'ends'] as const).some((side) => {
      const [a, b] = [now, then].map((index) =>
        index?.[side].data.subarray(index.firsts[file], index.firsts[file + 1]),
      );
      return a?.length !== b?.length || a?.some((offset, at) => offset !== b?.[at]);
    }),
  );
  if (!moved) return;
  throw new FeedError(
    'FAILED_PRECONDITION',
    `${moved.path} has changed since the dataset was built: its records lie elsewhere. Build and register the dataset again`,
  );
}
