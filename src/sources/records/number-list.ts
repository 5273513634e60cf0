import { allocate, recycle } from '../../element/memory';
import { NDArray } from '../../element/ndarray';

const CHUNK_LENGTH = 8192;

/** A list that grows outside the heap. An array would leave a copy behind each time that it grew. */
export class NumberList {
  length = 0;
  readonly #chunks: Float64Array[] = [];

  push(value: number): void {
    const at = this.length++ % CHUNK_LENGTH;
    if (at === 0) this.#chunks.push(allocate('float64', CHUNK_LENGTH));
    this.#chunks[this.#chunks.length - 1][at] = value;
  }

  /** Gives the numbers as one array, and empties the list. */
  take(): NDArray<'float64'> {
    const numbers = allocate('float64', this.length);
    for (const [at, chunk] of this.#chunks.splice(0).entries()) {
      numbers.set(chunk.subarray(0, this.length - at * CHUNK_LENGTH), at * CHUNK_LENGTH);
      recycle(new NDArray('float64', [CHUNK_LENGTH], chunk));
    }
    this.length = 0;
    return new NDArray('float64', [numbers.length], numbers);
  }
}
