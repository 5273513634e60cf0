import type { Keys } from '../../rpc/protocol';
import { type Blocks, type Checkpoint, countFrom, rowsPerBlock } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { mix } from '../random/keys';
import { permutation, windowAt } from '../random/permutation';

export type KeyOf = (keys: Keys, pass: number) => number;
export type WindowState = [input: Checkpoint, position: number];

/** Gives a stream the order that `windowedPermutation` gives positions. */
export function shuffleStream(blocks: Blocks, width: number, key: number, first = 0): Blocks {
  const reader = new BlockReader(blocks);
  return reading([reader], async function* () {
    const whole = first === 0 && !(await reader.fill(width + 1));
    for (let position = first; ;) {
      const window = await reader.take(whole ? Infinity : windowAt(position, width, key).end - position);
      if (!window) return;
      const order = permutation(window.length, whole ? key : mix(key, position));
      const state: WindowState = [window.checkpoint, position];
      const step = rowsPerBlock(window.bytes / window.length);
      try {
        for (let at = 0; at < window.length; at += step) {
          const part = window.select(countFrom(at, Math.min(step, window.length - at)).map(order));
          part.keep();
          yield part.withCheckpoint([state, at]);
        }
      } finally {
        window.drop();
      }
      if (window.selectsCopies) window.recycle();
      position += window.length;
    }
  });
}
