import { isFixed } from '../../element/dtype';
import type { ColumnType } from '../../graph/file-args';

export type ScalarType = ColumnType & { kind: 'scalar' };

export const scalar = (dtype: ScalarType['dtype'], unit?: ScalarType['unit']): ScalarType => ({
  kind: 'scalar',
  dtype,
  unit,
});

/** A double has room for 15 digits. A longer decimal is text, so that it is never rounded. */
export const decimalType = (precision: number): ScalarType => scalar(precision <= 15 ? 'float64' : 'string');

export function decimalOf(unscaled: bigint, scale: number, { dtype }: ScalarType): number | string {
  if (dtype !== 'string') return Number(`${unscaled}e${-scale}`);
  if (scale <= 0) return String(unscaled * 10n ** BigInt(-scale));
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0');
  return `${unscaled < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

/** What `typeof` gives for a value outside a list. */
export function primitiveOf({ dtype }: ScalarType): 'number' | 'bigint' | 'boolean' | 'string' | 'object' {
  if (dtype === 'int64' || dtype === 'uint64') return 'bigint';
  return dtype === 'bool' ? 'boolean' : dtype === 'bytes' ? 'object' : dtype === 'string' ? 'string' : 'number';
}

export function nameOfType(type: ColumnType): string {
  switch (type.kind) {
    case 'scalar':
      return (type.dtype === 'bytes' ? 'binary' : type.dtype) + (type.unit ? `[${type.unit}]` : '');
    case 'list':
      return `list<${nameOfType(type.item)}>`;
    case 'map':
      return `map<${nameOfType(type.key)}, ${nameOfType(type.value)}>`;
    case 'struct':
      return `struct<${type.fields.map(([name, field]) => `${name}: ${nameOfType(field)}`).join(', ')}>`;
    case 'null':
      return 'null';
    case 'unsupported':
      return type.name;
  }
}

export function isSupported(type: ColumnType): boolean {
  if (type.kind === 'list') return isSupported(type.item);
  if (type.kind === 'map') return isSupported(type.key) && isSupported(type.value);
  return type.kind === 'struct' ? type.fields.every(([, field]) => isSupported(field)) : type.kind !== 'unsupported';
}

/** The type that says most of two whose values look alike in a row. Undefined if they do not. */
export function commonType(a: ColumnType, b: ColumnType, inList = false): ColumnType | undefined {
  if (a.kind === 'null' || b.kind === 'null') return a.kind === 'null' ? b : a;
  if (a.kind === 'scalar' && b.kind === 'scalar') {
    const alike = inList && isFixed(a.dtype) ? a.dtype === b.dtype : primitiveOf(a) === primitiveOf(b);
    return alike && a.unit === b.unit ? a : undefined;
  }
  if (a.kind === 'list' && b.kind === 'list') {
    const item = commonType(a.item, b.item, true);
    return item && { kind: 'list', item };
  }
  if (a.kind === 'map' && b.kind === 'map') {
    const [key, value] = [commonType(a.key, b.key), commonType(a.value, b.value)];
    return key && value && { kind: 'map', key, value };
  }
  if (a.kind !== 'struct' || b.kind !== 'struct' || a.fields.length !== b.fields.length) return undefined;
  const [others, fields] = [new Map(b.fields), [] as typeof a.fields];
  for (const [name, field] of a.fields) {
    const other = others.get(name);
    const common = other && commonType(field, other);
    if (!common) return undefined;
    fields.push([name, common]);
  }
  return { kind: 'struct', fields };
}
