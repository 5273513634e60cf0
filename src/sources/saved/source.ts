import { canJoin, type Columns, joinColumns, rowOf, sliceColumns } from '../../element/columns';
import { copyPart } from '../../element/memory';
import { copyElement } from '../../element/nest';
import type { Element } from '../../element/types';
import { type FeedError, hasCode } from '../../errors';
import type { NodeOf } from '../../graph/node';
import { isRemote, type Range, scattered } from '../ahead';
import { withFrozen } from '../frozen';
import { lastAtMost, type Rows, runStarts, type Source } from '../source';
import { damaged } from '../storage';
import { countOf, type FrameIndex, readFrame, readIndex } from './frames-part';

/** Consecutive elements of one frame. */
interface Run {
  file: number;
  frame: number;
  start: number;
  end: number;
}

type Content = Columns | Element[];

function joined(runs: Run[], contents: (Content | FeedError)[], length: number): Rows {
  const [first] = contents;
  const isColumns = (content: Content | FeedError): content is Columns => 'layout' in content;
  if (isColumns(first) && contents.every((content) => isColumns(content) && canJoin(first, content)))
    return {
      content: joinColumns(
        runs.map(({ start, end }, at) => sliceColumns(contents[at] as Columns, start, end)),
        length,
      ),
    };
  const [rows, taken] = [[] as Element[], new Set<Element>()];
  let errors: Rows['errors'];
  runs.forEach(({ start, end }, at) => {
    const content = contents[at];
    for (let row = start; row < end; row++) {
      if (content instanceof Error) (errors ??= [])[rows.push(undefined) - 1] = content;
      else if (isColumns(content)) rows.push(rowOf(content, row, copyPart));
      else rows.push(taken.has(content[row]) ? copyElement(content[row]) : (taken.add(content[row]), content[row]));
    }
  });
  return { content: rows, errors };
}

/** An element's position is its number. */
export function savedSource({ args: { counts, bytesPerRow }, files }: NodeOf<'saved'>): Source {
  const firsts = runStarts(counts);
  const size = firsts[counts.length];
  const indexes: (FrameIndex | undefined)[] = [];

  function indexOf(file: number): FrameIndex {
    const index = (indexes[file] ??= withFrozen(files[file], readIndex));
    if (countOf(index) === counts[file]) return index;
    throw damaged(files[file].path, `it has ${countOf(index)} elements, and the save's manifest says ${counts[file]}`);
  }

  function runsOf(positions: Float64Array): Run[] {
    const runs: Run[] = [];
    let [next, frameEnd] = [-1, -1];
    for (const position of positions) {
      if (position === next && position < frameEnd) runs[runs.length - 1].end++;
      else {
        const file = lastAtMost(firsts, position);
        const [starts, row] = [indexOf(file).firsts.data, position - firsts[file]];
        const frame = lastAtMost(starts, row);
        runs.push({ file, frame, start: row - starts[frame], end: row - starts[frame] + 1 });
        frameEnd = firsts[file] + starts[frame + 1];
      }
      next = position + 1;
    }
    return runs;
  }

  function read(positions: Float64Array): Rows {
    const [runs, byFile] = [runsOf(positions), new Map<number, Map<number, number[]>>()];
    runs.forEach(({ file, frame }, at) => {
      const frames = byFile.get(file) ?? new Map<number, number[]>();
      byFile.set(file, frames);
      if (!frames.get(frame)?.push(at)) frames.set(frame, [at]);
    });
    const contents = new Array<Content | FeedError>(runs.length);
    for (const [file, frames] of byFile) {
      withFrozen(files[file], (reader) => {
        for (const [frame, places] of frames) {
          let content: Content | FeedError;
          try {
            content = readFrame(reader, indexOf(file), frame);
          } catch (error) {
            if (!hasCode(error, 'DATA_LOSS')) throw error;
            content = error as FeedError;
          }
          for (const at of places) contents[at] = content;
        }
      });
    }
    return joined(runs, contents, positions.length);
  }

  const rangesOf = (positions: Float64Array): Range[] =>
    runsOf(positions).map(({ file, frame }) =>
      scattered(files[file], indexOf(file).offsets.data[frame], indexOf(file).offsets.data[frame + 1]),
    );

  return {
    size,
    open: () => ({ bytesPerRow, read, rangesOf: files.some(isRemote) ? rangesOf : undefined }),
    placeOf(position) {
      const file = lastAtMost(firsts, position);
      return files.at(file) && `element ${position - firsts[file]} of ${files[file].path}`;
    },
  };
}
