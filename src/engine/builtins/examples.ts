import { isUtf8 } from 'node:buffer';
import { type Columns, rowOf } from '../../element/columns';
import { ndarray } from '../../element/create';
import { ARRAY_TYPES, type DType, formatShape, isFixed, sizeOf } from '../../element/dtype';
import { allocateArray, copyBytes, copyPart, copyValues } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { setKey } from '../../element/nest';
import type { Element } from '../../element/types';
import { codeOfStatus, FeedError } from '../../errors';
import type { Feature, StepOf } from '../../graph/builtin';
import { native } from '../../native/addon';
import type { FeatureRequest, PackedRecords, ParsedFeature } from '../../native/kernel-types';
import type { Block, Content } from '../blocks/block';
import { PackedBlock } from '../blocks/packed-block';
import { encodedIn } from './encoded';
import type { Pass, Work } from './work';

const MISSING = -1;
const NO_RECORD = new Uint8Array(0);

const isVariable = ({ shape }: Pick<Feature, 'shape'>): boolean => shape[0] === null;
const knownAxes = ({ shape }: Pick<Feature, 'shape'>): number[] => shape.filter((length) => length !== null);

function recordIn(leaf: Element): Uint8Array {
  if (leaf instanceof NDArray && leaf.dtype === 'uint8' && leaf.shape.length === 1) return leaf.data as Uint8Array;
  const { items, shape } = encodedIn(leaf, 'ops.parseExample()');
  if (shape.length === 0) return items[0];
  throw new FeedError(
    'INVALID_ARGUMENT',
    `Expected one record for ops.parseExample(), received bytes of shape ${formatShape(shape)}. Put it before ` +
      'batch(): it parses many records at once by itself',
  );
}

function recordsIn(field: Block, work: Work): Uint8Array[] | PackedRecords {
  if (field instanceof PackedBlock) return field.records;
  return work.each(field.views(), recordIn).map((record) => record ?? NO_RECORD);
}

/** All values of a feature, record after record. `onBadText` gets the place of a string that is not UTF-8. */
function valuesOf({ dtype, values, ends }: ParsedFeature, onBadText?: (item: number) => void): NDArray {
  if (isFixed(dtype)) {
    const data = new ARRAY_TYPES[dtype](values);
    return new NDArray<DType>(dtype, [data.length], data);
  }
  const bytes = Buffer.from(values);
  const items = Array.from(ends as Float64Array, (end, at) => {
    const item = bytes.subarray(ends?.[at - 1] ?? 0, end);
    if (dtype === 'bytes') return copyBytes(item);
    const text = item.toString();
    if (text.includes('\uFFFD') && !isUtf8(item)) onBadText?.(at);
    return text;
  });
  native.release(values);
  return new NDArray(dtype, [items.length], items as string[]);
}

/** For each record, the number of values in each of its steps. A plain feature has one step, or none if missing. */
function stepsOf({ lengths, stepLengths }: ParsedFeature): number[][] {
  let next = 0;
  return Array.from(lengths, (length) => {
    if (length === MISSING) return [];
    return stepLengths ? Array.from(stepLengths.subarray(next, (next += length))) : [length];
  });
}

const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);

function checkedValuesOf(parsed: ParsedFeature, work: Work): NDArray {
  let owners: number[] | undefined;
  return valuesOf(parsed, (item) => {
    owners ??= stepsOf(parsed).flatMap((steps, at) => new Array<number>(sum(steps)).fill(at));
    const problem = `Feature "${parsed.key}" is not UTF-8 text. Use dtype 'bytes'`;
    work.fail(owners[item], new FeedError('INVALID_ARGUMENT', problem));
  });
}

/** What stands for a missing feature of fixed shape. Without a default, its element has failed. */
function fillerOf(feature: Feature): NDArray {
  const { dtype, default: texts = [''] } = feature;
  const parse = (text: string): unknown => {
    if (!isFixed(dtype)) return dtype === 'bytes' ? Buffer.from(text, 'base64') : text;
    return dtype === 'float32' ? Number(text) : BigInt(text);
  };
  const shape = knownAxes(feature);
  const items = Array.from({ length: sizeOf(shape) }, (_, at) => parse(texts[at % texts.length]));
  return ndarray(items as number[], shape, dtype);
}

function fixedColumn(feature: Feature, { lengths }: ParsedFeature, values: NDArray, filler: () => NDArray): NDArray {
  const shape = [lengths.length, ...knownAxes(feature)];
  if (!lengths.includes(MISSING)) return new NDArray(values.dtype, shape, values.data);
  const column = allocateArray(values.dtype, shape);
  const count = sizeOf(knownAxes(feature));
  let next = 0;
  lengths.forEach((length, at) => {
    if (length === MISSING) copyValues(filler(), 0, count, column, at * count);
    else copyValues(values, count * next++, count, column, at * count);
  });
  return column;
}

/** An array for each record; but for a sequence whose steps may differ in length, a list with one for each step. */
function variableRows(feature: Pick<Feature, 'shape' | 'sequence'>, parsed: ParsedFeature, values: NDArray): Element[] {
  const inner = knownAxes(feature);
  let next = 0;
  const take = (shape: number[]): NDArray => copyPart(values, (next += sizeOf(shape)) - sizeOf(shape), shape);
  const takeVariable = (count: number): NDArray => take([count / sizeOf(inner), ...inner]);
  return stepsOf(parsed).map((steps) => {
    if (!feature.sequence) return takeVariable(steps[0] ?? 0);
    return isVariable(feature) ? steps.map(takeVariable) : take([steps.length, ...inner]);
  });
}

function requestOf(feature: Feature): FeatureRequest {
  const { key, dtype, sequence } = feature;
  const variable = isVariable(feature);
  const required = !feature.default && !feature.allowMissing && (sequence || !variable);
  return { key, dtype, sequence, variable, required, count: sizeOf(knownAxes(feature)) };
}

function namedFeaturesPass(features: Feature[]): Pass {
  const requests = features.map(requestOf);
  const isFixedShape = features.map((feature) => !feature.sequence && !isVariable(feature));
  const layout = Object.fromEntries(features.map(({ name }, at) => [name, at]));
  const primitive = features.map(() => false);
  const fillers: (NDArray | undefined)[] = [];

  return (field, work) => {
    const { features: parsed, failures } = native.parseExamples(recordsIn(field, work), requests);
    work.failAll(failures, (at) => at);
    // A shape that no record fits may be too large to make room for.
    if (failures.length === field.length)
      return work.replace(field, new Array<undefined>(field.length).fill(undefined));
    const results = features.map((feature, at) => {
      const values = checkedValuesOf(parsed[at], work);
      if (!isFixedShape[at]) return variableRows(feature, parsed[at], values);
      return fixedColumn(feature, parsed[at], values, () => (fillers[at] ??= fillerOf(feature)));
    });
    const columns = { layout, arrays: results, primitive } as Columns;
    const toRow = (_: number, row: number): Element => {
      const leafOf = (result: NDArray | Element[], at: number): Element =>
        Array.isArray(result) ? result[row] : rowOf({ ...columns, layout: at }, row, copyPart);
      return Object.fromEntries(features.map(({ name }, at) => [name, leafOf(results[at], at)]));
    };
    const content: Content = isFixedShape.every(Boolean) ? columns : Array.from(field.index, toRow);
    return work.replace(field, content);
  };
}

function parseAsStored(leaf: Element): Element {
  const { features, failures } = native.parseExamples([recordIn(leaf)]);
  if (failures.length > 0) throw new FeedError(codeOfStatus(failures[0].status), failures[0].message);
  const element: Record<string, Element> = {};
  for (const parsed of features) {
    if (Object.hasOwn(element, parsed.key)) {
      throw new FeedError(
        'INVALID_ARGUMENT',
        `The record has two features named "${parsed.key}", as when one is a feature list. Give ` +
          'ops.parseExample() the features, each with a name of its own and its key',
      );
    }
    const values = valuesOf(parsed);
    const steps = parsed.stepLengths;
    const shape = steps?.every((length) => length === steps[0]) ? [steps.at(0) ?? 0] : [null];
    setKey(element, parsed.key, steps ? variableRows({ shape, sequence: true }, parsed, values)[0] : values);
  }
  return element;
}

export function examplePass({ features }: StepOf<'parseExample'>): Pass {
  if (features) return namedFeaturesPass(features);
  return (field, work) => work.replace(field, work.each(field.views(), parseAsStored));
}
