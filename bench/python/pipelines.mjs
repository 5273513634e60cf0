// What both readers of the workload `python` read. Each pipeline is endless.
import { Dataset, fromModule, ops } from 'tensorfeed';
import { VARIANTS } from '../lib/noise.mjs';

const NOISE = new URL('../lib/noise.mjs', import.meta.url).href;

export const images = ({ photos }) =>
  Dataset.imageFolder(photos)
    .shuffle({ seed: 1 })
    .repeat()
    .map({ image: [ops.decodeImage(), ops.randomResizedCrop(224), ops.scale(1 / 255), ops.transpose([2, 0, 1])] })
    .batch(64)
    .withOptions({ seed: 1 });

export const tokens = ({ documents }) =>
  Dataset.jsonLines(documents, { types: { tokens: 'int32' } })
    .shuffle({ seed: 1 })
    .repeat()
    .pack(2048)
    .batch(8);

// The worker makes each array once, so that only the transfer is timed.
export const large = () =>
  Dataset.zip({
    noise: Dataset.range(VARIANTS)
      .map(fromModule(NOISE, 'noiseOf', 8))
      .cache(),
  }).repeat();
