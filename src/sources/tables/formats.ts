/* eslint-disable @typescript-eslint/no-require-imports -- Most programs read neither, and start sooner without. */
import type { TableArgs } from '../../graph/file-args';
import type { TableFormat } from './format';

export function tableFormatOf(format: TableArgs['format']): TableFormat {
  return format === 'parquet'
    ? (require('./parquet/format') as typeof import('./parquet/format')).parquet
    : (require('./arrow/format') as typeof import('./arrow/format')).arrow;
}
