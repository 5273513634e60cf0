// What a Parquet schema means. The levels are those of the Dremel paper, which the format's own documents explain.
import type { ColumnType } from '../../../graph/file-args';
import { decimalType, scalar, type ScalarType } from '../column-type';
import type { SchemaElement, SchemaTree } from './library';

/** A part of a column. Its value is not null where the definition level is `present` or more. */
export type Shape = { present: number; type: ColumnType } & (
  | { kind: 'leaf'; element: SchemaElement; path: string[]; repetition: number; inList: boolean }
  /** An entry begins an item where its repetition level is at most `repetition`, and it is defined beyond `present`. */
  | { kind: 'list' | 'map'; repetition: number; children: Shape[] }
  | { kind: 'struct'; names: string[]; children: Shape[] }
);

export type LeafShape = Shape & { kind: 'leaf' };

const UNITS = { MILLIS: 'ms', MICROS: 'us', NANOS: 'ns' } as const;
const TEXT = ['STRING', 'UTF8', 'ENUM', 'JSON'];

export function decimalIn({
  logical_type: logical,
  converted_type,
  precision = 0,
  scale = 0,
}: SchemaElement): { precision: number; scale: number } | undefined {
  return logical?.type === 'DECIMAL' ? logical : converted_type === 'DECIMAL' ? { precision, scale } : undefined;
}

function integerType({ type, logical_type: logical, converted_type: converted = 'LIST' }: SchemaElement): ScalarType {
  const plain = type === 'INT32' ? 'int32' : 'int64';
  if (logical?.type === 'INTEGER') return scalar(`${logical.isSigned ? '' : 'u'}int${logical.bitWidth}` as 'int8');
  if (logical?.type === 'TIME' || logical?.type === 'TIMESTAMP') return scalar(plain, UNITS[logical.unit]);
  if (logical?.type === 'DATE' || converted === 'DATE') return scalar(plain, 'day');
  if (converted.startsWith('TIME')) return scalar(plain, converted.endsWith('MILLIS') ? 'ms' : 'us');
  return scalar(/^U?INT_/.test(converted) ? (converted.replace('_', '').toLowerCase() as 'int8') : plain);
}

function leafType(element: SchemaElement): ColumnType {
  const [annotation = '', decimal] = [element.logical_type?.type ?? element.converted_type, decimalIn(element)];
  if (annotation === 'NULL') return { kind: 'null' };
  if (annotation === 'INTERVAL') return { kind: 'unsupported', name: 'interval' };
  if (decimal) return decimalType(decimal.precision);
  switch (element.type) {
    case 'BOOLEAN':
      return scalar('bool');
    case 'INT32':
    case 'INT64':
      return integerType(element);
    case 'INT96':
      // Nanoseconds would end in the year 2262, and Spark often writes 9999.
      return scalar('int64', 'us');
    case 'FLOAT':
      return scalar('float32');
    case 'DOUBLE':
      return scalar('float64');
    case undefined:
      return { kind: 'unsupported', name: 'a group of nothing' };
    default:
      return scalar(annotation === 'FLOAT16' ? 'float16' : TEXT.includes(annotation) ? 'string' : 'bytes');
  }
}

function listOf(present: number, repetition: number, item: Shape): Shape {
  if (item.kind === 'leaf') item.inList = true;
  return { kind: 'list', present, repetition, children: [item], type: { kind: 'list', item: item.type } };
}

/** The value of a node, apart from whether it is optional or repeated. */
function valueOf({ element, children, path }: SchemaTree, present: number, repetition: number): Shape {
  if (children.length === 0)
    return { kind: 'leaf', present, repetition, element, path, type: leafType(element), inList: false };
  const annotation = element.logical_type?.type ?? element.converted_type ?? '';
  const [entry] = children;
  const wraps = children.length === 1 && entry.element.repetition_type === 'REPEATED';
  const inner = (): Shape[] => entry.children.map((child) => shapeOf(child, present + 1, repetition + 1));

  if (wraps && annotation.startsWith('MAP') && entry.children.length === 2) {
    const [key, value] = inner();
    return {
      kind: 'map',
      present,
      repetition: repetition + 1,
      children: [key, value],
      type: { kind: 'map', key: key.type, value: value.type },
    };
  }
  if (wraps && (annotation === 'LIST' || annotation.startsWith('MAP'))) {
    // Older writers made the repeated group the item itself.
    const isItem =
      entry.children.length !== 1 ||
      entry.children[0].element.repetition_type === 'REPEATED' ||
      ['array', `${element.name}_tuple`].includes(entry.element.name);
    return listOf(present, repetition + 1, isItem ? valueOf(entry, present + 1, repetition + 1) : inner()[0]);
  }
  const [names, fields] = [
    children.map((child) => child.element.name),
    children.map((child) => shapeOf(child, present, repetition)),
  ];
  const type: ColumnType =
    annotation === 'VARIANT'
      ? { kind: 'unsupported', name: 'variant' }
      : { kind: 'struct', fields: fields.map((field, at) => [names[at], field.type]) };
  return { kind: 'struct', present, names, children: fields, type };
}

export function shapeOf(node: SchemaTree, defined = 0, repetition = 0): Shape {
  switch (node.element.repetition_type) {
    case 'REPEATED':
      return listOf(defined, repetition + 1, valueOf(node, defined + 1, repetition + 1));
    case 'OPTIONAL':
      return valueOf(node, defined + 1, repetition);
    default:
      return valueOf(node, defined, repetition);
  }
}

export const leavesOf = (shape: Shape): LeafShape[] =>
  shape.kind === 'leaf' ? [shape] : shape.children.flatMap(leavesOf);
