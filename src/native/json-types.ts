import type { DType } from '../element/dtype';

/** What the values at some keys become: arrays or, if `primitive`, numbers or bigints. */
export interface JsonFieldType {
  path: string[];
  dtype: DType;
  primitive: boolean;
}

/** What native/addon exports of native/formats/json_columns.h. */
export interface JsonFunctions {
  parseJsonLines(
    bytes: Uint8Array,
    starts: Float64Array,
    ends: Float64Array,
    types: JsonFieldType[],
  ): { handle: unknown; bytes: number } | undefined;
}
