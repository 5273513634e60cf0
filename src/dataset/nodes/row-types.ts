// The type of a table's rows, from the options of its source. What the options leave open stays as wide as it can be.
import type { DType } from '../../element/dtype';
import type { NDArray } from '../../element/ndarray';
import type { Element } from '../../element/types';
import type { CellType } from '../../graph/file-args';
import type { CsvCell } from './file-nodes';

/** `Row` is inferred where the result's type is declared, as in `const sales: Dataset<Sale>`, and is unknown elsewhere. */
export type DeclaredOr<Row, Inferred> = Row & (unknown extends Row ? Inferred : unknown);

/** One object in place of an intersection, which is how an editor should show it. */
type Flat<T> = { [K in keyof T]: T[K] } & {};

/** The keys that an object is sure to have. */
type SureKeys<T> = keyof {
  [K in keyof T as string extends K ? never : undefined extends T[K] ? never : K]: unknown;
};

interface CellByType {
  number: number;
  bigint: bigint | null;
  boolean: boolean | null;
  string: string;
}

type CellOf<Type> = Type extends CellType ? CellByType[Type] : CsvCell | null;
type TypeOfColumn<Types, Name> = Types extends string ? Types : Name extends keyof Types ? Types[Name] : undefined;

type CsvCells<Name extends PropertyKey, Types, Defaults> = {
  [K in Name]: Exclude<CellOf<TypeOfColumn<Types, K>>, K extends SureKeys<Defaults> ? null : never>;
};

type DescribedColumns<Types, Defaults> = ([Types] extends [object] ? SureKeys<Types> : never) | SureKeys<Defaults>;

/** `Column` is what `columns` lists, and `Name` what `names` does. Each is `string` where it is not known. */
export type CsvRow<Column extends string, Name extends string, Types, Defaults> = string extends Column
  ? string extends Name
    ? Flat<
        CsvCells<DescribedColumns<Types, Defaults>, Types, Defaults> &
          Record<string, [Types] extends [string] ? CellOf<Types> : CsvCell | null>
      >
    : Flat<CsvCells<Name, Types, Defaults>>
  : Flat<CsvCells<Column, Types, Defaults>>;

type JsonValueOf<Type> = Type extends DType
  ? NDArray<Type>
  : Type extends 'bigint'
    ? bigint
    : Type extends 'number'
      ? number
      : Element;

type FirstKey<Path> = Path extends `${infer First}.${string}` ? First : Path & string;

/** The types of the fields inside the field `Key`. */
type TypesIn<Types, Key extends string> = {
  [Path in keyof Types as Path extends `${Key}.${infer Rest}` ? Rest : never]: Types[Path];
};

type JsonObject<Types> = Flat<
  {
    [Key in FirstKey<SureKeys<Types>>]: Key extends keyof Types
      ? JsonValueOf<Types[Key]>
      : JsonObject<TypesIn<Types, Key>>;
  } & Record<string, Element>
>;

/** The path '' names a line's whole value. */
export type JsonRow<Types> = '' extends SureKeys<Types> ? JsonValueOf<Types['' & keyof Types]> : JsonObject<Types>;
