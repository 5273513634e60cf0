/** These pay for starting up, and for filling the cache of the large elements. */
const FIRST_ELEMENTS = 3;

/** Milliseconds on a clock that all processes share. */
export const now = () => Number(process.hrtime.bigint()) / 1e6;

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Times an endless iterator, and hands every element to `check(element, position)`. */
export class Meter {
  #position = 0;

  constructor(iterator, check) {
    this.iterator = iterator;
    this.check = check;
  }

  /** Elements a second. An untimed pass of half the length first drains what was buffered. */
  async rate(seconds) {
    while (this.#position < FIRST_ELEMENTS) await this.#read(0);
    await this.#read(seconds / 2);
    return this.#read(seconds);
  }

  async #read(seconds) {
    const [start, first] = [performance.now(), this.#position];
    for (let step = 1; ;) {
      for (let left = step; left > 0; left--) {
        const { done, value } = await this.iterator.next();
        if (done) throw new Error(`an endless stream ended after ${this.#position} elements`);
        this.check(value, this.#position++);
      }
      const [count, elapsed] = [this.#position - first, (performance.now() - start) / 1000];
      if (elapsed >= seconds) return count / elapsed;
      // Reading the clock can cost more than an element does.
      step = Math.min(1024, Math.ceil(count / 100));
    }
  }
}

/** The rate of a dataset, which is closed afterwards. */
export async function rateOf(dataset, check, seconds) {
  const iterator = dataset.iterator();
  return new Meter(iterator, check).rate(seconds).finally(() => iterator.return());
}

/** The figures of readers that ran at once: rates add up, and of the others the highest counts. */
export function together(samples) {
  const combine = (key, values) =>
    ['rate', 'mbPerS'].includes(key) ? values.reduce((sum, value) => sum + value) : Math.max(...values);
  const keys = Object.keys(samples[0]);
  return Object.fromEntries(
    keys.map((key) => [
      key,
      combine(
        key,
        samples.map((sample) => sample[key]),
      ),
    ]),
  );
}
