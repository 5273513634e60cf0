import type { ComponentChildren, JSX } from 'preact';
import { useState } from 'preact/hooks';

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  sortBy: (row: Row) => number | string;
  /** It holds figures, which sort from the highest. */
  numeric?: boolean;
}

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  /** In the order to show until a column is chosen. */
  rows: Row[];
  pageSize: number;
}

const collator = new Intl.Collator('en', { numeric: true });

function compare(a: number | string, b: number | string): number {
  return typeof a === 'number' && typeof b === 'number' ? a - b : collator.compare(String(a), String(b));
}

/** Shows a page of its rows at a time, so it stays quick with thousands. */
export function Table<Row>({ label, columns, rows, pageSize }: Props<Row>): JSX.Element {
  const [order, setOrder] = useState<{ column: number; sign: 1 | -1 }>();
  const [wanted, setPage] = useState(0);
  const sortBy = order && columns[order.column].sortBy;
  const sorted = sortBy ? rows.toSorted((a, b) => order.sign * compare(sortBy(a), sortBy(b))) : rows;
  const pages = Math.ceil(rows.length / pageSize);
  const page = Math.max(0, Math.min(wanted, pages - 1));
  const choose = (column: number): void => {
    const falls = order?.column === column ? order.sign > 0 : columns[column].numeric;
    setOrder({ column, sign: falls ? -1 : 1 });
    setPage(0);
  };
  // A button that became disabled would lose the keyboard's focus.
  const turner = (text: string, to: number): JSX.Element => (
    <button
      type="button"
      aria-disabled={to < 0 || to >= pages}
      onClick={() => setPage(Math.max(0, Math.min(to, pages - 1)))}
    >
      {text}
    </button>
  );
  return (
    <>
      <div class="scrolls" role="region" aria-label={label} tabIndex={0}>
        <table>
          <thead>
            <tr>
              {columns.map(({ title, numeric }, at) => (
                <th
                  key={title}
                  scope="col"
                  class={numeric ? 'number' : undefined}
                  aria-sort={order?.column !== at ? undefined : order.sign > 0 ? 'ascending' : 'descending'}
                >
                  <button type="button" onClick={() => choose(at)}>
                    {title}
                  </button>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {sorted.slice(page * pageSize, (page + 1) * pageSize).map((row, at) => (
              <tr key={at}>
                {columns.map(({ title, cell, numeric }) => (
                  <td key={title} class={numeric ? 'number' : undefined}>
                    {cell(row)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {pages > 1 && (
        <nav class="pages" aria-label={`Pages of ${label}`}>
          {turner('Previous', page - 1)}
          <span class="muted">
            {page * pageSize + 1} to {Math.min(rows.length, (page + 1) * pageSize)} of {rows.length}
          </span>
          {turner('Next', page + 1)}
        </nav>
      )}
    </>
  );
}
