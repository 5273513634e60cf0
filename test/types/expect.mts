import type { Dataset } from 'tensorfeed';

type IsAny<T> = 0 extends 1 & T ? true : false;
type Same<A, B> = IsAny<A> extends true ? false : [A, B] extends [B, A] ? true : false;

/** `elementsOf(dataset).are<T>()` compiles only if its elements are Ts, and every T could be one. */
export declare function elementsOf<Actual>(dataset: Dataset<Actual>): {
  are<Expected>(...mismatch: Same<Actual, Expected> extends true ? [] : [actual: Actual, never]): void;
};
