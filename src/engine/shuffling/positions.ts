// Shuffles an indexed stage. Orders depend on every value that this file computes.
import { attachmentsOf, type GraphNode, traitsOf } from '../../graph/node';
import { nodesOf } from '../../graph/walk';
import { reindex } from '../plan/compose';
import { plan } from '../plan/plan';
import type { Indexed, Stage } from '../plan/stage';
import { mix } from '../random/keys';
import { type Permutation, permutation, windowedPermutation } from '../random/permutation';
import type { KeyOf } from './windows';

/** Before windows are shuffled, so are the runs of `run` positions within every `period`. */
export interface Spread {
  period: number;
  run: number;
}

/** A window draws on this many places at least, unless it has fewer elements. */
const PLACES = 1024;

/** The units of one pass, if the node repeats its input. */
function passOf(node: GraphNode): number | undefined {
  if (node.op === 'repeat') return (plan(node.inputs[0]) as Indexed).units;
  const keepsPlaces = ['one-to-one', 'filters'].includes(traitsOf(node).elements) && node.op !== 'split';
  return keepsPlaces ? passOf(node.inputs[0]) : undefined;
}

/** Files are often sorted, so neighbours alone would not mix. Undefined for other inputs, and where windows need no help. */
export function spreadOf(input: Stage, bufferSize: number): Spread | undefined {
  if (input.kind !== 'indexed' || bufferSize === 1 || bufferSize >= input.units) return undefined;
  if (!nodesOf(input.node).some((node) => attachmentsOf(node).files)) return undefined;
  const period = passOf(input.node) ?? input.units;
  const run = Math.max(1, Math.floor(bufferSize / PLACES));
  return period > bufferSize && period <= Number.MAX_SAFE_INTEGER ? { period, run } : undefined;
}

function spreading({ period, run }: Spread, key: number): Permutation {
  const runs = Math.floor(period / run);
  let last: { pass: number; order: Permutation } | undefined;
  return (position) => {
    const [pass, within] = [Math.floor(position / period), position % period];
    if (within >= runs * run) return position;
    if (last?.pass !== pass) last = { pass, order: permutation(runs, mix(key, -1 - pass)) };
    return pass * period + last.order(Math.floor(within / run)) * run + (within % run);
  };
}

export function shufflePositions(input: Indexed, width: number, keyOf: KeyOf, spread?: Spread): Indexed {
  function orderOf(key: number): Permutation {
    const inWindows = windowedPermutation(input.units, width, key);
    if (!spread) return inWindows;
    const inRuns = spreading(spread, key);
    return (position) => inRuns(inWindows(position));
  }
  return reindex(input, input.units, ({ index, pass }, run) => {
    let order: Permutation;
    const shuffled = index.map((position, at) => {
      if (at === 0 || pass[at] !== pass[at - 1]) order = orderOf(keyOf(run.keys, pass[at]));
      return order(position);
    });
    return { index: shuffled, pass };
  });
}
