import { bytesOfColumns, type Columns, gatherColumns, sliceColumns } from '../element/columns';
import { MIN_POOLED_BYTES } from '../element/memory';
import { bytesOfElement } from '../element/nest';
import type { NodeOf, Table } from '../graph/node';
import type { OpenSource, Source } from './source';

export function columnsSource(columns: Columns, size: number): OpenSource {
  const bytesPerRow = bytesOfColumns(columns) / size;
  return {
    bytesPerRow,
    read(positions) {
      const [first] = positions;
      // A large element can go to the network straight from where it lies.
      if (positions.length === 1 && bytesPerRow >= MIN_POOLED_BYTES)
        return { content: sliceColumns(columns, first, first + 1), shared: true };
      return { content: gatherColumns(columns, positions), shared: false };
    },
  };
}

function tableSource(table: Table, size: number): OpenSource {
  if ('columns' in table) return columnsSource(table.columns, size);
  const { rows } = table;
  return {
    bytesPerRow: rows.reduce<number>((sum, row) => sum + bytesOfElement(row), 0) / size,
    read: (positions) => ({ content: Array.from(positions, (position) => rows[position]), shared: true }),
  };
}

export function slicesSource({ args: { size }, data }: NodeOf<'slices'>): Source {
  let opened: OpenSource | undefined;
  return { size, open: async () => (opened ??= tableSource(await data.load(), size)) };
}
