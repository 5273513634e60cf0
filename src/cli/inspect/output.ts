import { isUtf8 } from 'node:buffer';
import { inspect } from 'node:util';
import { formatShape, sizeOf } from '../../element/dtype';
import { viewPart } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { mapLeaves } from '../../element/nest';
import type { Leaf } from '../../element/types';
import type { Report } from './file';

const MAX_VALUES_IN_TEXT = 12;
const MAX_VALUES_IN_JSON = 1024;

function showBytes(bytes: Uint8Array): string {
  const text = bytes.length <= MAX_VALUES_IN_JSON && isUtf8(bytes) ? Buffer.from(bytes).toString() : '\0';
  return /[^\P{Cc}\t\r\n]/u.test(text) ? `<${bytes.length} bytes>` : text;
}

const withText = (values: unknown): unknown =>
  values instanceof Uint8Array ? showBytes(values) : Array.isArray(values) ? values.map(withText) : values;

/** A small array as its values, and a large one as its first. */
function plainLeaf(leaf: Leaf, most: number): unknown {
  if (!(leaf instanceof NDArray)) return leaf;
  const { dtype, shape } = leaf;
  if (sizeOf(shape.map((length) => Math.max(1, length))) <= most) return withText(leaf.toArray());
  return { dtype, shape, first: withText(viewPart(leaf, 0, [Math.min(MAX_VALUES_IN_TEXT, sizeOf(shape))]).toArray()) };
}

/** What a file holds must not steer the terminal. */
const printable = (text: string): string =>
  text.replace(/\p{Cc}/gu, (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, '0')}`);

export function asText({ path, format, count, classes, fields, rows, damaged, firstDamage = '' }: Report): string {
  const names = fields.map(({ name }) => printable(name) || '(element)');
  const width = names.reduce((most, name) => Math.max(most, name.length), 0);
  const style = {
    depth: 8,
    breakLength: Infinity,
    compact: true,
    maxStringLength: 120,
    maxArrayLength: MAX_VALUES_IN_TEXT,
  };
  return [
    `${path}: ${format}, ${count} element${count === 1 ? '' : 's'}`,
    ...(classes ? [`classes: ${classes.join(', ')}`] : []),
    ...(damaged > 0 ? [`${damaged} more cannot be read. The first: ${firstDamage}`] : []),
    ...fields.map(
      ({ dtype, shape }, at) => `  ${names[at].padEnd(width)}  ${dtype}${shape ? ` ${formatShape(shape)}` : ''}`,
    ),
    ...rows.map(
      (row, at) =>
        `${at}: ${inspect(
          mapLeaves(row, (leaf) => plainLeaf(leaf, MAX_VALUES_IN_TEXT)),
          style,
        )}`,
    ),
  ]
    .map(printable)
    .join('\n');
}

/** What a JSON number cannot hold becomes a string. */
export function asJson(reports: object[]): string {
  const replace = (_: string, value: unknown): unknown => {
    if (value instanceof NDArray) return plainLeaf(value as NDArray, MAX_VALUES_IN_JSON);
    if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
    return typeof value === 'number' && !Number.isFinite(value) ? String(value) : value;
  };
  return JSON.stringify(reports, replace, 2);
}
