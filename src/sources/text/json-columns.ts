import { openHandle } from '../../element/memory';
import type { NDArray } from '../../element/ndarray';
import { setKey } from '../../element/nest';
import { isRagged, RaggedArray, raggedColumns } from '../../element/ragged';
import type { Nest } from '../../element/types';
import type { JsonSettings } from '../../graph/file-args';
import { native } from '../../native/addon';
import type { JsonFieldType } from '../../native/json-types';
import type { Frames } from '../records/format';
import type { Rows } from '../source';

/** `lengths` are those of lists, which lie end to end in `values`. */
type JsonColumn = [path: string[], primitive: boolean, values: NDArray, lengths?: NDArray<'float64'>];

type Layout = Record<string, Nest<number>>;

const PRIMITIVE_DTYPES = { number: 'float64', bigint: 'int64' } as const;

function place(layout: Layout, [key, ...rest]: string[], column: number): void {
  if (!Object.hasOwn(layout, key)) setKey(layout, key, rest.length > 0 ? {} : column);
  if (rest.length > 0) place(layout[key] as Layout, rest, column);
}

/** Parses lines straight into columns. It gives undefined unless they are all alike and sound. */
export function columnParser(types: JsonSettings['types']): (lines: Frames) => Rows | undefined {
  const fieldTypes = types.map(([path, type]): JsonFieldType =>
    type === 'number' || type === 'bigint'
      ? { path, dtype: PRIMITIVE_DTYPES[type], primitive: true }
      : { path, dtype: type, primitive: false },
  );
  return ({ bytes, starts, ends }) => {
    const bounds = [new Float64Array(starts), new Float64Array(ends)] as const;
    const parsed = native.parseJsonLines(bytes, ...bounds, fieldTypes);
    if (!parsed) return undefined;
    const columns = openHandle(parsed) as JsonColumn[];
    const layout: Layout = {};
    columns.forEach(([path], column) => place(layout, path, column));
    const table = raggedColumns(
      { layout, primitive: columns.map(([, primitive]) => primitive) },
      columns.map(([, , values, lengths]) => (lengths ? RaggedArray.of(values, lengths.data).compact() : values)),
    );
    return { content: isRagged(table) ? table : table.columns };
  };
}
