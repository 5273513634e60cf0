import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { NDArray } from 'tensorfeed';
import { cachedPyarrowPython } from '../../../scripts/setup/conda.mjs';
import { temporaryFolder } from '../../support/service.mjs';

const python = cachedPyarrowPython();
export const needsPyarrow = { skip: !python && 'needs pyarrow, which `npm run setup -- test` installs' };

const oracle = (...args) =>
  execFileSync(python, [fileURLToPath(new URL('oracle.py', import.meta.url)), ...args], { maxBuffer: Infinity });

/** The rows that pyarrow finds in each file or folder. */
export const pyarrowRows = (...paths) => JSON.parse(oracle('read', ...paths));

/** Gives the paths of the files that pyarrow writes, by their names. */
export function pyarrowFiles(t) {
  const folder = temporaryFolder(t);
  if (python) oracle('write', folder);
  return (name) => join(folder, name);
}

/** An element as JSON that keeps its types apart. */
export function canonical(element) {
  if (element instanceof NDArray) return { [element.dtype]: canonical(element.toArray()) };
  if (Array.isArray(element)) return element.map(canonical);
  if (typeof element === 'bigint') return `bigint ${element}`;
  if (typeof element === 'number' && !Number.isFinite(element))
    return `number ${String(element).replace('Infinity', 'inf').toLowerCase()}`;
  if (typeof element !== 'object' || element === null) return element;
  return Object.fromEntries(Object.entries(element).map(([key, value]) => [key, canonical(value)]));
}

export const canonicalRows = async (dataset) => (await dataset.toArray()).map(canonical);

/** The first field in which two lists of rows differ. tap's own comparison of so many takes seconds. */
export function firstDifference(rows, expected) {
  if (rows.length !== expected.length) return `${rows.length} rows, not ${expected.length}`;
  for (const [at, row] of rows.entries()) {
    if (JSON.stringify(row) === JSON.stringify(expected[at])) continue;
    const name = Object.keys(row).find((key) => JSON.stringify(row[key]) !== JSON.stringify(expected[at][key]));
    return `row ${at}, ${name}: ${JSON.stringify(row[name])}, not ${JSON.stringify(expected[at][name])}`;
  }
  return undefined;
}
