import { Dataset, fromModule } from 'tensorfeed';
import { checkNoise, VARIANTS } from './noise.mjs';

const NOISE = new URL('noise.mjs', import.meta.url).href;

/** Endless random arrays, and a check. As in TensorFlow's pipeline, a worker makes each once, so only the transfer is timed. */
export function noiseStream(megabytes) {
  const dataset = Dataset.range(VARIANTS)
    .map(fromModule(NOISE, 'noiseOf', megabytes))
    .cache()
    .repeat();
  const check = ({ data }, position) => {
    // The first element comes before the clock starts, so there is time for all of it.
    const stride = position === 0 ? 1 : undefined;
    checkNoise(data, { seed: position % VARIANTS, megabytes, position, stride });
  };
  return { dataset, check };
}
