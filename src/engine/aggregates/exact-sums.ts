// Sums that no order of the numbers changes, so that a result does not depend on how the work was divided.

/** A bin takes integers below 2^37, and stays exact up to 2^53. */
const ADDS_PER_FLUSH = (1 << 16) - 1;
const TWO_18 = 2 ** 18;
/** A finite double is an integer times 2 to the power of at least minus this. */
const SCALE = 1075;

const double = new Float64Array(1);
const words = new Uint32Array(double.buffer);

/** The sum of some numbers and of their squares, in units of 2^-SCALE and its square. */
export class ExactSums {
  #sum = 0n;
  #squares = 0n;
  /** By exponent: two parts of the sum, and five of the squares. */
  readonly #bins = new Map<number, Float64Array>();
  #adds = 0;
  #exponent = -1;
  #bin: Float64Array = new Float64Array(0);
  /** Small integers, as pixels and labels are, need no bins. */
  #plain = [0, 0];
  #integers = [0n, 0n];

  add(value: number): void {
    if (++this.#adds > ADDS_PER_FLUSH) this.#flush();
    if (value === (value | 0) && value < TWO_18 && value > -TWO_18) {
      this.#plain[0] += value;
      this.#plain[1] += value * value;
      return;
    }
    double[0] = value;
    const [low, high] = [words[0], words[1]];
    const stored = (high >>> 20) & 0x7ff;
    if (stored !== this.#exponent) this.#select(stored);
    // The mantissa as three digits of 18 bits.
    const a = ((high & 0xfffff) | (stored > 0 ? 0x100000 : 0)) >>> 4;
    const b = ((high & 0xf) << 14) | (low >>> 18);
    const c = low & 0x3ffff;
    const [bin, sign] = [this.#bin, value < 0 ? -1 : 1];
    bin[0] += sign * a;
    bin[1] += sign * (b * TWO_18 + c);
    bin[2] += a * a;
    bin[3] += a * b;
    bin[4] += 2 * a * c + b * b;
    bin[5] += b * c;
    bin[6] += c * c;
  }

  addInteger(value: bigint): void {
    if (value < TWO_18 && value > -TWO_18) this.add(Number(value));
    else this.#integers = [this.#integers[0] + value, this.#integers[1] + value * value];
  }

  /** Adds what `totals` of another gave. */
  merge([sum, squares]: readonly [bigint, bigint]): void {
    this.#sum += sum;
    this.#squares += squares;
  }

  totals(): [sum: bigint, squares: bigint] {
    this.#flush();
    return [this.#sum, this.#squares];
  }

  #select(exponent: number): void {
    const bin = this.#bins.get(exponent) ?? new Float64Array(7);
    this.#bins.set(exponent, bin);
    [this.#exponent, this.#bin] = [exponent, bin];
  }

  #flush(): void {
    const add = (sum: bigint, squares: bigint, shift: number): void =>
      this.merge([sum << BigInt(shift), squares << BigInt(2 * shift)]);
    add(BigInt(this.#plain[0]) + this.#integers[0], BigInt(this.#plain[1]) + this.#integers[1], SCALE);
    for (const [exponent, bin] of this.#bins) {
      const [a, bc, aa, ab, middle, bcs, cc] = Array.from(bin, (part) => BigInt(part));
      add((a << 36n) + bc, (aa << 72n) + (ab << 55n) + (middle << 36n) + (bcs << 19n) + cc, Math.max(1, exponent));
    }
    this.#bins.clear();
    [this.#adds, this.#exponent, this.#plain, this.#integers] = [1, -1, [0, 0], [0n, 0n]];
  }
}

const bitsOf = (value: bigint): number => (value < 0n ? -value : value).toString(2).length;

/** `top / bottom` as a number times 2 to the power of an even exponent, which no size of theirs overflows. */
function quotient(top: bigint, bottom: bigint): [number, exponent: number] {
  const exponent = 2 * Math.floor((bitsOf(top) - bitsOf(bottom) - 80) / 2);
  return [Number(exponent < 0 ? (top << BigInt(-exponent)) / bottom : top / (bottom << BigInt(exponent))), exponent];
}

/** In two steps, as the power alone may be out of range. */
const timesPower = (value: number, exponent: number): number =>
  value === 0 ? 0 : value * 2 ** Math.ceil(exponent / 2) * 2 ** Math.floor(exponent / 2);

/** The deviation is the population's. */
export function momentsOf([sum, squares]: readonly [bigint, bigint], count: number): { mean: number; std: number } {
  const n = BigInt(count);
  const [mean, meanExponent] = quotient(sum, n);
  const [variance, exponent] = quotient(n * squares - sum * sum, n * n);
  return { mean: timesPower(mean, meanExponent - SCALE), std: timesPower(Math.sqrt(variance), exponent / 2 - SCALE) };
}
