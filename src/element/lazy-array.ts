import { sizeOf } from './dtype';
import { copyPart } from './memory';
import { NDArray } from './ndarray';

/** Gives the object that it is passed the private fields of a subclass. */
// eslint-disable-next-line @typescript-eslint/no-extraneous-class -- Only its constructor's result matters.
class Stamp {
  constructor(target: object) {
    return target;
  }
}

class Origin extends Stamp {
  #source: NDArray | undefined;
  readonly #from: number;
  readonly #count: number;
  #data: NDArray['data'] | undefined;

  constructor(array: NDArray, source: NDArray, from: number) {
    super(array);
    this.#source = source;
    this.#from = from;
    this.#count = sizeOf(array.shape);
  }

  /** An own property, as in any NDArray, so that spreading, cloning and comparing find it. */
  static readonly DATA: PropertyDescriptor = {
    enumerable: true,
    configurable: true,
    get(this: Origin) {
      if (this.#source)
        [this.#data, this.#source] = [copyPart(this.#source, this.#from, [this.#count]).data, undefined];
      return this.#data;
    },
    set(this: Origin, data: NDArray['data']) {
      [this.#data, this.#source] = [data, undefined];
    },
  };
}

/**
 * As `copyPart`, but the values are copied when they are first asked for. A function that looks only at the shape, as a
 * filter by length does, then costs no memory. `source` must never change or be recycled.
 */
export function copyPartLazily(source: NDArray, from: number, shape: readonly number[]): NDArray {
  const array = Object.create(NDArray.prototype) as { -readonly [K in keyof NDArray]: NDArray[K] };
  array.dtype = source.dtype;
  array.shape = shape;
  new Origin(array, source, from);
  return Object.defineProperty(array, 'data', Origin.DATA);
}
