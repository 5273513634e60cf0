import { FeedError } from '../../errors';
import type { GraphNode, Op } from '../../graph/node';
import { batch } from '../operators/batch';
import { bucketByLength } from '../operators/bucket-by-length';
import { builtin } from '../operators/builtin';
import { cache } from '../operators/cache';
import { concatenate } from '../operators/concatenate';
import { enumerate } from '../operators/enumerate';
import { filter, ignoreErrors } from '../operators/filter';
import { flatMap } from '../operators/flat-map';
import { generator } from '../operators/generator';
import { interleave } from '../operators/interleave';
import { map } from '../operators/map';
import { mapTensors } from '../operators/map-tensors';
import { options } from '../operators/options';
import { aheadOf, prefetch } from '../operators/prefetch';
import { repeat } from '../operators/repeat';
import { sample } from '../operators/sample';
import { distribute, registered } from '../operators/service';
import { shard } from '../operators/shard';
import { shuffle } from '../operators/shuffle';
import { arrays, imageFolder, range, records, slices } from '../operators/source';
import { split } from '../operators/split';
import { skip, take } from '../operators/take-skip';
import { unbatch } from '../operators/unbatch';
import { zip } from '../operators/zip';
import { timedStage } from '../run/timed';
import type { Operator, Stage } from './stage';

const OPERATORS: { [O in Op]: Operator<O> } = {
  range,
  slices,
  arrays,
  records,
  imageFolder,
  generator,
  registered,
  zip,
  concatenate,
  sample,
  map,
  mapTensors,
  builtin,
  filter,
  flatMap,
  interleave,
  batch,
  bucketByLength,
  unbatch,
  shuffle,
  repeat,
  take,
  skip,
  shard,
  split,
  enumerate,
  cache,
  prefetch,
  ignoreErrors,
  options,
  distribute,
};

const stagesByNode = new WeakMap<GraphNode, Stage>();

/** Decides how a pipeline runs. That follows from the graph alone, so a reader and its workers agree. */
export function plan(node: GraphNode): Stage {
  let stage = stagesByNode.get(node);
  if (!stage) {
    if (!Object.hasOwn(OPERATORS, node.op)) {
      throw new FeedError(
        'UNIMPLEMENTED',
        `This version of tensorfeed has no operator "${node.op}". Run one version everywhere`,
      );
    }
    const operator = OPERATORS[node.op] as Operator<Op>;
    const inputs = node.inputs.map(plan);
    const body = operator(node, inputs, plan);
    // An operator that gives back its input has no time of its own.
    const timedBody = body === inputs[0] ? body : timedStage(node, body);
    stage = { ...timedBody, node, ahead: body.kind === 'gathered' ? 0 : aheadOf(node, inputs) };
    stagesByNode.set(node, stage);
  }
  return stage;
}
