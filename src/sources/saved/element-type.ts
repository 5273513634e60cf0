// Which Parquet column an element's field becomes.
import { NDArray } from '../../element/ndarray';
import { childPath, describePath, isBranch } from '../../element/nest';
import type { Element } from '../../element/types';
import { refuse } from '../../errors';
import type { ColumnType } from '../../graph/file-args';
import { nameOfType, scalar } from '../tables/column-type';

const NULL: ColumnType = { kind: 'null' };
const BY_PRIMITIVE = { number: 'float64', bigint: 'int64', boolean: 'bool', string: 'string' } as const;
const OTHER_FORMAT = "or leave out format: 'parquet'";

/** The type that has room for the values of both. */
export function joinTypes(a: ColumnType, b: ColumnType, path = ''): ColumnType {
  if (a.kind === 'null' || b.kind === 'null') return a.kind === 'null' ? b : a;
  if (a.kind === 'scalar' && b.kind === 'scalar' && a.dtype === b.dtype) return a;
  if (a.kind === 'list' && b.kind === 'list') return { kind: 'list', item: joinTypes(a.item, b.item, path) };
  if (a.kind !== 'struct' || b.kind !== 'struct')
    refuse(
      `A Parquet column has one type, but ${describePath(path)} is ${nameOfType(a)} in one element and ${nameOfType(b)} in another. Make them alike with map(), ${OTHER_FORMAT}`,
    );
  const fields = new Map(a.fields);
  for (const [name, type] of b.fields)
    fields.set(name, joinTypes(fields.get(name) ?? NULL, type, childPath(path, name)));
  return { kind: 'struct', fields: [...fields] };
}

export function typeOfElement(element: Element, path = ''): ColumnType {
  if (element === null || element === undefined) return NULL;
  if (element instanceof NDArray) {
    const { dtype, shape } = element;
    if (dtype === 'complex64' || dtype === 'bfloat16')
      refuse(`Parquet has no type for ${describePath(path)}, which is ${dtype}. Cast it, ${OTHER_FORMAT}`);
    if (dtype === 'uint8' && shape.length === 1) return scalar('bytes');
    return shape.reduce((item: ColumnType): ColumnType => ({ kind: 'list', item }), scalar(dtype));
  }
  if (!isBranch(element)) return scalar(BY_PRIMITIVE[typeof element as keyof typeof BY_PRIMITIVE]);
  if (Array.isArray(element))
    return {
      kind: 'list',
      item: element.reduce((type: ColumnType, item) => joinTypes(type, typeOfElement(item, path), path), NULL),
    };
  const fields = Object.entries(element).map(([name, field]): [string, ColumnType] => [
    name,
    typeOfElement(field, childPath(path, name)),
  ]);
  if (fields.length === 0)
    refuse(`Parquet has no type for ${describePath(path)}, which is an empty object. Drop it, ${OTHER_FORMAT}`);
  return { kind: 'struct', fields };
}

export function typeOfRow(element: Element): ColumnType {
  const type = typeOfElement(element);
  if (type.kind !== 'struct')
    refuse(
      `A row of Parquet is an object, but an element is ${nameOfType(type)}. Use map((x) => ({ x })), ${OTHER_FORMAT}`,
    );
  return type;
}

/** Throws unless a row fits the columns that the first elements have decided. */
export function checkFits(element: Element, type: ColumnType): void {
  const own = typeOfRow(element);
  const fits = (a: ColumnType, b: ColumnType): boolean => {
    if (a.kind === 'list' && b.kind === 'list') return fits(a.item, b.item);
    if (a.kind !== 'struct' || b.kind !== 'struct')
      return a.kind === 'null' || (a.kind === 'scalar' && b.kind === 'scalar' && a.dtype === b.dtype);
    return a.fields.every(([name, field], at) =>
      fits(
        field,
        (b.fields.at(at)?.[0] === name ? b.fields[at] : b.fields.find(([other]) => other === name))?.[1] ?? NULL,
      ),
    );
  };
  if (fits(own, type)) return;
  // It names the field, unless that was null or missing in all the first elements.
  joinTypes(type, own);
  refuse(
    `The first elements gave the columns ${nameOfType(type)}, but a later one is ${nameOfType(own)}. Give every field a value of its type with map(), ${OTHER_FORMAT}`,
  );
}
