import { NDArray } from '../../element/ndarray';
import { splitDraw } from '../../engine/operators/split';
import { plan } from '../../engine/plan/plan';
import { isDense } from '../../engine/plan/stage';
import { placeHashOf, plainNameOf, sourceOf } from '../../engine/random/split-draws';
import { FeedError, invalid } from '../../errors';
import { Constant } from '../../graph/constant';
import { attachmentsOf, type GraphNode, listedPaths, type NodeOf, type Table, traitsOf } from '../../graph/node';
import { shortHash } from '../../graph/signature';
import { aName, anInteger, checkOptions, isPlainObject, satisfying } from '../../util/checks';

// Checks the arguments of split(), and makes its nodes.

export interface SplitOptions {
  /** Another seed gives another split. Default: 0, whatever the pipeline's seed. */
  seed?: number;
  /** A field, as in 'user.id'. Elements with one value of it go to one part. Default: each goes by its place. */
  key?: string;
}

type SplitArgs = NodeOf<'split'>['args'];

/** A list of members takes four bytes each, and about a second to make at this length. */
const MAX_LISTED = 2 ** 23;
const MIN_DISTINCT_PLACES = 100;

const aShare = satisfying(
  'a share from 0 to 1',
  (value): value is number => typeof value === 'number' && value >= 0 && value <= 1,
);

/** In the order of their names, so that programs agree however they write the object. */
function rangesOf(shares: unknown): [name: string, from: number, to: number][] {
  if (!isPlainObject(shares))
    throw invalid('shares by name, as in { train: 0.9, validation: 0.1 },', 'split()', shares);
  let total = 0;
  const ranges = Object.keys(shares)
    .sort()
    .map((name): [string, number, number] => [name, total, (total += aShare(shares[name], `"${name}" in split()`))]);
  if (Math.abs(total - 1) > 1e-6) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      `Expected shares that add up to 1 for split(), but they add up to ${Number(total.toPrecision(6))}. Name a part for the rest`,
    );
  }
  return ranges.map(([name, from, to]) => [name, from / total, to / total]);
}

/** Whether each element is at its position in the source. */
const keepsPositions = (node: GraphNode): boolean =>
  node.inputs.length === 0 ||
  (['one-to-one', 'pairs'].includes(traitsOf(node).elements) && keepsPositions(node.inputs[0]));

function listedParts(input: GraphNode, source: GraphNode, units: number, parts: SplitArgs[]): GraphNode[] {
  const [placeHash, draw] = [placeHashOf(source, attachmentsOf(source).data?.atHand), splitDraw(input, parts[0].seed)];
  const members = parts.map((): number[] => []);
  for (let position = 0; position < units; position++) {
    const drawn = draw(placeHash(position));
    members[parts.findIndex(({ to }) => drawn < to)].push(position);
  }
  return members.map((positions, at) => ({
    op: 'split',
    inputs: [input],
    args: { ...parts[at], count: positions.length },
    data: Constant.of(new NDArray('uint32', [positions.length], Uint32Array.from(positions))),
  }));
}

/** Files of one name share their places. That does no harm unless it leaves too few to divide. */
function checkPlacesDiffer(source: GraphNode): void {
  const { files, data } = attachmentsOf(source);
  if (!files || source.op === 'imageFolder') return;
  const paths = new Set(source.op === 'slices' ? listedPaths(data?.atHand as Table) : files.map(({ path }) => path));
  const names = new Set([...paths].map(plainNameOf));
  const stage = plan(source);
  const rows = stage.cardinality ?? (stage.kind === 'streamed' ? stage.units * (stage.rowsPerUnit ?? 1) : 0);
  if (2 * names.size >= paths.size || (rows / paths.size) * names.size >= MIN_DISTINCT_PLACES) return;
  throw new FeedError(
    'INVALID_ARGUMENT',
    `split() goes by each element's file name and offset, and too many of these files share names, such as ${[...names][0]}. ` +
      "Name a field to go by, as in map((path) => ({ path })).split(shares, { key: 'path' })",
  );
}

function partsOf(input: GraphNode, parts: SplitArgs[]): GraphNode[] {
  if (parts[0].key !== undefined) return parts.map((args) => ({ op: 'split', inputs: [input], args }));
  if (input.op === 'concatenate') {
    const sides = input.inputs.map((side) => partsOf(side, parts));
    return parts.map((_, at) => ({ ...input, inputs: sides.map((side) => side[at]) }));
  }
  const [source, stage] = [sourceOf(input), plan(input)];
  checkPlacesDiffer(source);
  if (isDense(stage) && stage.units <= MAX_LISTED && keepsPositions(input))
    return listedParts(input, source, stage.units, parts);
  // A state and a cache know most files by their contents alone.
  const names = attachmentsOf(source).files?.map(({ path }) => plainNameOf(path));
  return parts.map((args) => ({ op: 'split', inputs: [input], args: { ...args, names: names && shortHash(names) } }));
}

export function splitNodes(input: GraphNode, shares: unknown, options: unknown): [name: string, node: GraphNode][] {
  const ranges = rangesOf(shares);
  const { seed = 0, key } = checkOptions(options, 'split()', { seed: anInteger, key: aName });
  const nodes = partsOf(
    input,
    ranges.map(([, from, to]) => ({ from, to, seed, key })),
  );
  const nodesByName = new Map(ranges.map(([name], at) => [name, nodes[at]]));
  return Object.keys(shares as object).map((name) => [name, nodesByName.get(name) as GraphNode]);
}
