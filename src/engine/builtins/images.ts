import { singleColumn } from '../../element/columns';
import { bytesOf, formatShape, isReal, type RealDType, sameShape, sizeOf, type TypedArray } from '../../element/dtype';
import { allocateArray, viewPart } from '../../element/memory';
import type { NDArray } from '../../element/ndarray';
import type { Element } from '../../element/types';
import { FeedError } from '../../errors';
import { type GeometryStep, isRandomStep, isResize, type StepOf, type ValueStep } from '../../graph/builtin';
import { native } from '../../native/addon';
import { FILTERS, IMAGE_JOB_LENGTH, type ImageRecipe } from '../../native/kernel-types';
import type { Content } from '../blocks/block';
import { encodedIn } from './encoded';
import { Geometry } from './geometry';
import { conversionsOf } from './values';
import { type Pass, toArray, type Work } from './work';

/** Steps that the native core does in one pass over each image. The geometry has at most one resize. */
export interface ImageSteps {
  decode?: StepOf<'decodeImage'>;
  geometry: GeometryStep[];
  values: ValueStep[];
}

/** The images of one element. */
export interface Source {
  dtype: RealDType;
  /** The axes before those of one image. */
  outer: readonly number[];
  images: { data: TypedArray; shape: readonly number[] }[];
}

type Recipe = Omit<ImageRecipe, 'from'> & { to: RealDType };

interface Planned extends Source {
  jobs: number[][];
  recipe: Recipe;
  result: { dtype: RealDType; shape: number[] };
}

const refusal = (message: string): FeedError => new FeedError('INVALID_ARGUMENT', message);

export function pixelsIn(leaf: Element, { name }: { name: string }): Source {
  const { dtype, shape, data } = toArray(leaf);
  if (!isReal(dtype) || shape.length < 3 || sizeOf(shape) === 0) {
    const encoded = dtype === 'bytes' || (dtype === 'uint8' && shape.length === 1);
    const fix = shape.length === 2 ? `. Add the last axis with ops.reshape(${formatShape([...shape, 1])})` : '';
    throw refusal(
      `Expected an image of shape [height, width, channels] for ops.${name}(), received ${dtype} of shape ` +
        `${formatShape(shape)}${encoded ? '. Put ops.decodeImage() before it' : fix}`,
    );
  }
  const [outer, inner] = [shape.slice(0, -3), shape.slice(-3)];
  const size = sizeOf(inner);
  const images = [];
  for (let at = 0; at < data.length; at += size)
    images.push({ data: (data as TypedArray).subarray(at, at + size), shape: inner });
  return { dtype, outer, images };
}

function measureFiles(leaves: Element[], decode: StepOf<'decodeImage'>, work: Work): (Source | undefined)[] {
  const files: Uint8Array[] = [];
  const owners: number[] = [];
  const encoded = work.each(leaves, (leaf: Element, at) => {
    const { items, shape } = encodedIn(leaf, 'ops.decodeImage()');
    if (items.length === 0) throw refusal('Expected an image file, received an array of no files');
    for (const item of items) owners[files.push(item) - 1] = at;
    return { items, outer: shape, first: files.length - items.length };
  });
  const shapes = new Float64Array(3 * files.length);
  work.failAll(native.measureImages(files, decode, shapes), (item) => owners[item]);
  return work.each(encoded, ({ items, outer, first }) => ({
    dtype: decode.dtype,
    outer,
    images: items.map((data, at) => ({ data, shape: [0, 1, 2].map((axis) => shapes[3 * (first + at) + axis]) })),
  }));
}

const ROUNDING: ValueStep[] = [
  { name: 'scale', factor: 1, offset: 0.5 },
  { name: 'cast', dtype: 'uint8' },
];

/** How the core samples pixels of a dtype, and converts them to a result of `shape`. */
function recipeOf({ geometry, values }: ImageSteps, dtype: RealDType, shape: number[]): Recipe {
  const resize = geometry.find(isResize);
  const inBytes = dtype === 'uint8' && resize?.dtype === 'uint8';
  const filter = resize?.antialias ? (inBytes ? 'antialiasBytes' : 'antialias') : (resize?.method ?? 'nearest');
  const sampled = filter === 'nearest' || filter === 'antialiasBytes' ? dtype : 'float32';
  const steps = conversionsOf(resize?.dtype && sampled !== 'uint8' ? [...ROUNDING, ...values] : values, sampled, shape);
  return { filter: FILTERS[filter], steps, to: steps.at(-1)?.to ?? sampled };
}

function planImages(source: Source, steps: ImageSteps, draws: (() => number)[]): Planned {
  let shape: number[] | undefined;
  const jobs = source.images.map(({ shape: [height, width, channels] }) => {
    const plan = new Geometry(height, width);
    steps.geometry.forEach((step, at) => plan.add(step, draws[at]));
    const own = [plan.rows.length, plan.columns.length, channels];
    if (!sameShape((shape ??= own), own)) {
      throw refusal(
        `The images of one array differ in shape: ${formatShape(shape)} and ${formatShape(own)}. ` +
          'Put ops.resize() in the same list, right after ops.decodeImage()',
      );
    }
    return [height, width, channels].concat(plan.rows.numbers(), plan.columns.numbers());
  });
  const resultShape = source.outer.concat(shape as number[]);
  const recipe = recipeOf(steps, source.dtype, resultShape);
  return { ...source, jobs, recipe, result: { dtype: recipe.to, shape: resultShape } };
}

/** Room for the results: one column if they are alike, which can then be a batch as it is. */
export function allocateResults(
  plans: (Pick<Planned, 'result'> | undefined)[],
  work: Work,
): [Content, (NDArray | undefined)[]] {
  const first = plans.find(Boolean)?.result;
  const fits = (plan?: Pick<Planned, 'result'>): boolean =>
    !plan || (plan.result.dtype === first?.dtype && sameShape(plan.result.shape, first.shape));
  if (!first || !plans.every(fits)) {
    const rows = work.each(plans, ({ result }) => allocateArray(result.dtype, result.shape));
    return [rows, rows];
  }
  const column = allocateArray(first.dtype, [plans.length, ...first.shape]);
  return [singleColumn(column), plans.map((_, at) => viewPart(column, at * sizeOf(first.shape), first.shape))];
}

/** Runs the elements at `places`, whose images have one dtype. */
function transform(steps: ImageSteps, plans: Planned[], places: number[], results: NDArray[], work: Work): void {
  const owners = places.flatMap((at) => plans[at].images.map(() => at));
  const [inputs, outputs]: TypedArray[][] = [[], []];
  const allJobs = new Int32Array(owners.length * IMAGE_JOB_LENGTH);
  for (const at of places) {
    const { images, jobs } = plans[at];
    const out = results[at].data as TypedArray;
    const size = out.length / images.length;
    images.forEach(({ data }, image) => {
      allJobs.set(jobs[image], inputs.length * IMAGE_JOB_LENGTH);
      inputs.push(data);
      outputs.push(out.subarray(image * size, (image + 1) * size));
    });
  }
  const first = plans[places[0]];
  const recipe = { ...first.recipe, from: steps.decode ?? first.dtype };
  work.failAll(native.transformImages(recipe, inputs, allJobs, outputs), (item) => owners[item]);
}

/** A gap's place in a column still travels, and must not show what the pool's memory last held. */
export function clearGaps(results: (NDArray | undefined)[], { gaps }: Work): void {
  gaps.forEach((gap, at) => gap && results[at] && bytesOf(results[at].data as TypedArray).fill(0));
}

export const NO_DRAWS = (): number => 0;

export function imagePass(steps: ImageSteps): Pass {
  const { decode, geometry } = steps;
  return (field, work) => {
    const leaves = field.views();
    const sources = decode
      ? measureFiles(leaves, decode, work)
      : work.each(leaves, (leaf: Element) => pixelsIn(leaf, geometry[0]));
    const randoms = geometry.map((step) => (isRandomStep(step) ? work.random(step) : () => NO_DRAWS));
    const plans = work.each(sources, (source, at) => {
      const draws = randoms.map((random) => random(at));
      return planImages(source, steps, draws);
    });
    const [content, results] = allocateResults(plans, work);

    const placesByDType = new Map<RealDType, number[]>();
    work.each(plans, ({ dtype }, at) => placesByDType.get(dtype)?.push(at) ?? placesByDType.set(dtype, [at]));
    for (const places of placesByDType.values())
      transform(steps, plans as Planned[], places, results as NDArray[], work);
    clearGaps(results, work);
    return work.replace(field, content);
  };
}
