import type { Element } from '../../element/types';
import { FeedError } from '../../errors';
import type { ColumnType } from '../../graph/file-args';
import { Folder } from '../../storage/folder';
import { withFile } from '../storage';
import { tableFormatOf } from '../tables/formats';
import { asDamage } from '../tables/in-column';
import { countOf, framesWriter, readIndex } from './frames-part';
import { nameOfPart, PLAN_NAME, type SaveFormat } from './manifest';
import { parquetWriter } from './parquet-part';

export interface PartTarget {
  folder: string;
  format: SaveFormat;
  type?: ColumnType;
}

function countIn(path: string, format: SaveFormat): number {
  return withFile(path, (file) => {
    if (format === 'tensorfeed') return countOf(readIndex(file));
    try {
      const look = tableFormatOf('parquet').look(file);
      for (let step = look.next(); ; step = look.next())
        if (step.done) return step.value.pieces.reduce((sum, { rows }) => sum + rows, 0);
    } catch (error) {
      throw asDamage(path, error);
    }
  });
}

/**
 * Writes one part of a save, and gives its number of elements. One that is there already is kept, and `elements` is then
 * never called. A part with no elements has no file.
 */
export async function writePart(
  { folder: path, format, type }: PartTarget,
  number: number,
  elements: () => AsyncIterable<Element[]>,
): Promise<number> {
  const [folder, name] = [new Folder(path), nameOfPart(number, format)];
  if (folder.has(name)) return countIn(folder.pathOf(name), format);
  if (!folder.has(PLAN_NAME))
    throw new FeedError(
      'NOT_FOUND',
      `save() cannot find its folder ${path} here. Save to a store, or to a folder that all workers share`,
    );
  const draft = folder.draft(name);
  try {
    const write = (bytes: Uint8Array): void => draft.write(bytes);
    const writer = type ? parquetWriter(write, type) : framesWriter(write);
    let count = 0;
    for await (const some of elements()) {
      for (const element of some) writer.add(element);
      writer.settle();
      count += some.length;
    }
    if (count === 0) return 0;
    writer.finish();
    await draft.publish();
    return count;
  } finally {
    draft.close();
  }
}
