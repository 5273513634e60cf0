import type { DType } from '../../element/dtype';
import type { NDArray } from '../../element/ndarray';
import type { BuiltinStep } from '../../graph/builtin';

declare const TYPES: unique symbol;
declare const STACKED: unique symbol;
declare const MIXED: unique symbol;

/** A dtype, that of a scaled input, that of the input itself, or a whole element. */
type Result = DType | 'float' | 'same' | object;
/** Bytes are a uint8 array of rank 1, or have the dtype 'bytes'. */
type Input = 'numbers' | 'bytes' | 'any';

/** A step that runs in the native core. Only `ops` makes one, and its contents are not for users to read. */
export interface Builtin<Gives extends Result = Result, Takes extends Input = Input> {
  /** @internal */
  readonly tensorfeedOp: BuiltinStep;
  readonly [TYPES]: { gives: Gives; takes: Takes };
}

/** @internal The brand exists only in the types. */
export function builtinOf<Gives extends Result, Takes extends Input>(step: BuiltinStep): Builtin<Gives, Takes> {
  return { tensorfeedOp: step } as Builtin<Gives, Takes>;
}

type Steps<Takes extends Input> =
  | Builtin<Result, Takes | 'any'>
  | readonly [Builtin<Result, Takes | 'any'>, ...Builtin[]]
  // A list that is built at run time cannot be checked.
  | (readonly Builtin[] & { readonly 0?: Builtin<Result, Takes | 'any'> });

type InputOf<D> = D extends 'uint8' ? Input : D extends 'bytes' ? 'bytes' : D extends 'string' ? 'any' : 'numbers';

/** Built-ins for a whole element, or for its fields by name. */
export type BuiltinsFor<T> = T extends NDArray | number | bigint | boolean
  ? Steps<InputOf<DTypeOf<T>>>
  : T extends string
    ? Steps<'any'>
    : ByField<T> | (T extends readonly (string | number)[] ? Steps<'any'> : never);

type ByField<T> = { readonly [K in Exclude<keyof T, keyof unknown[]>]?: BuiltinsFor<T[K]> };

/** What `ops.mixUp()` and `ops.cutMix()` give. `Field` names those that become float32. */
export interface Mix<Field extends string = string> {
  readonly [MIXED]: Field;
}

export type AfterMixes<T, Field> = { [K in keyof T]: K extends Field ? NDArray<'float32'> : T[K] };

/** What `ops.stack()` gives. */
export interface Stack<D extends DType = DType, Field extends string = string> extends Builtin<D, 'any'> {
  readonly [STACKED]: Field;
}

export type Stacking = Stack | readonly [Stack, ...Builtin[]];

/** Built-ins by field, of which a stack may make a new one. */
export type WithStacks<T, B> = {
  [K in keyof B]: B[K] extends Stacking ? B[K] : K extends keyof T ? BuiltinsFor<T[K]> : never;
} & ([StackedBy<B[keyof B]>] extends [never] ? never : unknown);

type StackedBy<S> = S extends Stack<DType, infer Field> | readonly [Stack<DType, infer Field>, ...Builtin[]]
  ? Field
  : never;

export type AfterStacks<T, B> = {
  [K in keyof T as K extends keyof B ? never : string extends K ? K : Exclude<K, StackedBy<B[keyof B]>>]: T[K];
} & { -readonly [K in keyof B]: AfterBuiltins<K extends keyof T ? T[K] : unknown, B[K]> };

type DTypeOf<T> = T extends NDArray<infer D> ? D : T extends number ? 'float64' : T extends boolean ? 'bool' : 'int64';
type Scaled<D> = D extends 'float64' ? 'float64' : 'float32';
type AfterStep<T, B> =
  B extends Builtin<infer Gives>
    ? [Gives] extends [object]
      ? Gives
      : NDArray<Gives extends DType ? Gives : Gives extends 'same' ? DTypeOf<T> : Scaled<DTypeOf<T>>>
    : never;

/** The type of an element after built-ins. */
export type AfterBuiltins<T, B> = B extends Builtin
  ? AfterStep<T, B>
  : B extends readonly [infer First, ...infer Rest]
    ? AfterBuiltins<AfterStep<T, First>, Rest>
    : B extends readonly []
      ? T
      : B extends readonly Builtin[]
        ? NDArray
        : {
            [K in keyof T]: K extends keyof B
              ? AfterBuiltins<T[K], B[K]>
              : K extends `${infer N extends number}`
                ? N extends keyof B
                  ? AfterBuiltins<T[K], B[N]>
                  : T[K]
                : T[K];
          };
