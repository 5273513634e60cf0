import { type DType, DTYPES } from '../../element/dtype';
import type { Columns } from '../../element/columns';
import type { RaggedColumns } from '../../element/ragged';
import type { Element } from '../../element/types';
import { fieldOf, whereNode } from '../../engine/operators/where';
import { invalid, refuse } from '../../errors';
import { type Condition, type Literal, someConditions, type Where } from '../../graph/condition';
import type { ArrayArgs, CellType } from '../../graph/file-args';
import type { GraphNode, NodeOf } from '../../graph/node';
import { describeArrays } from '../../sources/arrays/describe';
import { CELL_TYPES } from '../../sources/csv/cells';
import { inferCsvSettings } from '../../sources/csv/columns';
import { describeImages } from '../../sources/image-folder';
import { expandPaths, type Paths } from '../../sources/paths';
import { describeRecords, type RecordKind, type RecordOptions } from '../../sources/records/describe';
import { sampleOf } from '../../sources/records/sample';
import { formatOf } from '../../sources/records/source';
import { tfRecordWrapping } from '../../sources/records/tfrecord';
import { inferWebDatasetSettings, tarWrapping } from '../../sources/records/webdataset';
import { scalar } from '../../sources/tables/column-type';
import { settle } from '../../sources/tables/pruning';
import { anEncoding, textWrapping } from '../../sources/text/encoding';
import { inferJsonSettings } from '../../sources/text/json-lines';
import {
  aBoolean,
  aCount,
  aName,
  aSize,
  type Check,
  checkOptions,
  integerIn,
  isPlainObject,
  listOf,
  oneOf,
  satisfying,
} from '../../util/checks';

// Checks the options of the file sources, and makes their nodes.

export type CsvCell = number | bigint | boolean | string;

export interface TextOptions extends RecordOptions {
  /** Such as 'windows-1252'. A byte order mark overrides it. Default: 'utf-8'. */
  encoding?: string;
}

export interface CsvOptions extends TextOptions {
  /** Keeps the rows that meet all of these. */
  where?: readonly Where[];
  /** One character. Default: whichever of comma, semicolon, tab and bar the file has. */
  delimiter?: string;
  /** Whether the first row names the columns. Default: true, unless that row looks like data, which is an error. */
  header?: boolean;
  /** Names for all the columns, in place of the header's. It needs `header` to say whether there is one. */
  names?: readonly string[];
  /** The columns to keep. Default: all. */
  columns?: readonly string[];
  /** One type for all columns, or types by name. Default: inferred when the dataset is built. */
  types?: CellType | Readonly<Record<string, CellType>>;
  /** What a missing cell gives, by column. Default: NaN for a number, '' for a string, and otherwise null. */
  defaults?: Readonly<Record<string, CsvCell>>;
  /** What, beside an empty cell, is missing in a column that is not text. Default: NA, null and the like. */
  missing?: readonly string[];
  /** Default: inferred. */
  decimal?: '.' | ',';
  /** Lines above the header. Default: inferred. */
  skipLines?: number;
  /** False takes `"` as a plain character. Default: true. */
  quote?: boolean;
  /** True takes a quoted cell whose lines look like rows for one cell. Default: false, which makes that an error. */
  multiline?: boolean;
  /** Whether totals and notes below the table are left out, or read as data. Default: inferred. */
  footer?: boolean;
  /** Drops the white space around text. Default: true if the first row has a space after each delimiter. */
  trim?: boolean;
}

export interface JsonLinesOptions extends TextOptions {
  /** Keeps the rows that meet all of these. */
  where?: readonly Where[];
  /** By field, as in 'user.id'. A dtype makes an NDArray of a value or of nested lists. */
  types?: Readonly<Record<string, 'number' | 'bigint' | DType>>;
}

export interface WebDatasetOptions extends RecordOptions {
  /** False leaves cls, txt, json and npy members as bytes, as all others are. Default: true. */
  decode?: boolean;
  /** Whether members in hidden folders, such as .cache, are read. Default: true if the first archive has no others. */
  hidden?: boolean;
}

const MAX_CSV_ROW_BYTES = 4 << 20;

const RECORD_CHECKS = {
  indexed: aBoolean,
  splitBytes: (value: unknown, subject: string) => (value === Infinity ? value : aSize(value, subject)),
  maxRecordBytes: integerIn(1, 2 ** 31 - 1),
};
const TEXT_CHECKS = { ...RECORD_CHECKS, encoding: anEncoding };

function recordOf<T>(check: Check<T>): Check<Record<string, T>> {
  return (value, subject) => {
    if (!isPlainObject(value)) throw invalid('an object', subject, value);
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, check(item, `"${key}" in ${subject}`)]));
  };
}

const aString = satisfying('a string', (value) => typeof value === 'string');

const CSV_CHECKS = {
  ...TEXT_CHECKS,
  delimiter: satisfying(
    'one ASCII character other than a quote or a line break',
    (value): value is string => typeof value === 'string' && /^[^"\r\n\u0080-\uffff]$/.test(value),
  ),
  header: aBoolean,
  names: listOf(aName),
  columns: listOf(aName),
  types: (value: unknown, subject: string) =>
    (typeof value === 'string' ? oneOf(CELL_TYPES) : recordOf(oneOf(CELL_TYPES)))(value, subject),
  defaults: recordOf(
    satisfying('a number, a bigint, a boolean or a string', (value): value is CsvCell =>
      CELL_TYPES.includes(typeof value as CellType),
    ),
  ),
  missing: (value: unknown, subject: string) =>
    Array.isArray(value) && value.length === 0 ? [] : listOf(aString)(value, subject),
  decimal: oneOf(['.', ',']),
  skipLines: aCount,
  quote: aBoolean,
  multiline: aBoolean,
  footer: aBoolean,
  trim: aBoolean,
  where: someConditions,
};

/** A second path is a likely mistake. */
export function optionsOf<C extends Record<string, Check<unknown>>>(options: unknown, owner: string, checks: C) {
  if (typeof options === 'string' || options instanceof URL)
    throw invalid('options, with all paths in one list,', `the second argument of ${owner}`, options);
  // A number is the index that paths.map(Dataset.csv) passes.
  return checkOptions(typeof options === 'number' ? undefined : options, owner, checks);
}

const recordsNode = (paths: Paths, options: RecordOptions, kind: RecordKind): NodeOf<'records'> =>
  describeRecords(expandPaths(paths, kind.owner), kind, options);

export function tfRecordNode(paths: Paths, given: unknown): GraphNode {
  const owner = 'tfRecord()';
  const options = optionsOf(given, owner, RECORD_CHECKS);
  return recordsNode(paths, options, { owner, wrappingOf: tfRecordWrapping, settle: () => ({ format: 'tfRecord' }) });
}

export function webDatasetNode(paths: Paths, given: unknown): GraphNode {
  const owner = 'webDataset()';
  const options = optionsOf(given, owner, { ...RECORD_CHECKS, decode: aBoolean, hidden: aBoolean });
  return recordsNode(paths, options, {
    owner,
    wrappingOf: tarWrapping,
    settle: (source) => ({ format: 'webDataset', ...inferWebDatasetSettings(source, options) }),
  });
}

export function textLinesNode(paths: Paths, given: unknown): GraphNode {
  const owner = 'textLines()';
  const options = optionsOf(given, owner, TEXT_CHECKS);
  return recordsNode(paths, options, {
    owner,
    wrappingOf: (file) => textWrapping(file, options.encoding),
    settle: () => ({ format: 'textLines' }),
  });
}

/** A misspelt field would drop every row in silence. */
function checkedInSample({ args, files }: NodeOf<'records'>, conditions: Condition<Literal | Date>[]): Condition[] {
  const source = { ...args, files };
  const format = formatOf(source, args);
  let [unseen, hasRows] = [conditions.map(({ column }) => column), false];
  for (const pieces of unseen.length > 0 ? sampleOf(source, format) : []) {
    const { content } = format.decode(pieces) as { content: Columns | RaggedColumns | Element[] };
    const rows: Element[] = Array.isArray(content)
      ? content
      : [('ragged' in content ? content.columns : content).layout];
    [unseen, hasRows] = [unseen.filter((column) => rows.every((row) => fieldOf(row, column) === undefined)), true];
    if (unseen.length === 0) break;
  }
  if (unseen.length > 0 && hasRows)
    refuse(`The option "where" names "${unseen[0]}", which no row of a sample has. For so rare a field, use filter()`);
  const date = conditions.flatMap(({ values }) => values).find((value) => value instanceof Date);
  if (date) throw invalid('a string or a number, as JSON has no dates,', 'a value in the option "where"', date);
  return conditions as Condition[];
}

export function jsonLinesNode(paths: Paths, given: unknown): GraphNode {
  const owner = 'jsonLines()';
  const types = recordOf(oneOf(['number', 'bigint', ...DTYPES]));
  const options = optionsOf(given, owner, { ...TEXT_CHECKS, types, where: someConditions });
  const node = recordsNode(paths, options, {
    owner,
    wrappingOf: (file) => textWrapping(file, options.encoding),
    settle: (source) => ({ format: 'jsonLines', ...inferJsonSettings(source, options.types) }),
  });
  return whereNode(node, checkedInSample(node, options.where ?? []));
}

const DTYPES_OF_CELLS = { number: 'float64', bigint: 'int64', boolean: 'bool', string: 'string' } as const;

export function csvNode(paths: Paths, given: unknown): GraphNode {
  const owner = 'csv()';
  const { where = [], ...options } = optionsOf(given, owner, CSV_CHECKS);
  const tested = [...new Set(where.map(({ column }) => column))].filter(
    (name) => options.columns?.includes(name) === false,
  );
  const node = recordsNode(paths, options, {
    owner,
    maxRecordBytes: MAX_CSV_ROW_BYTES,
    wrappingOf: (file) => textWrapping(file, options.encoding),
    settle: (source) => ({
      format: 'csv',
      ...inferCsvSettings(source, { ...options, columns: options.columns?.concat(tested) }),
    }),
  });
  const columns = node.args.format === 'csv' ? node.args.columns : [];
  const types = new Map(columns.map(({ name, type }) => [name, scalar(DTYPES_OF_CELLS[type])]));
  // A file with no rows says nothing of its columns' types.
  const conditions = node.args.count === 0 ? [] : where.map((condition) => settle(condition, types));
  return whereNode(node, conditions, tested.length > 0 ? options.columns : undefined);
}

export function arraysNode(format: ArrayArgs['format'], paths: Paths, given: unknown): GraphNode {
  const owner = `${format}()`;
  const named = format === 'npz' || format === 'safetensors';
  const checks = { slices: aBoolean, indexed: aBoolean };
  const options = optionsOf(given, owner, named ? { ...checks, fields: listOf(aName) } : checks);
  return describeArrays(expandPaths(paths, owner), format, options);
}

/** No element depends on the names, so they are no part of the graph. */
export const classNamesByNode = new WeakMap<GraphNode, readonly string[]>();

export function imageFolderParts(paths: Paths, given: unknown): { node: GraphNode; classNames: string[] } {
  const parts = describeImages(
    paths,
    optionsOf(given, 'imageFolder()', { classes: listOf(aName), withPath: aBoolean }),
  );
  classNamesByNode.set(parts.node, parts.classNames);
  return parts;
}
