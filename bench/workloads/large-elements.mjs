import { Dataset, fromModule, release } from 'tensorfeed';
import { checkNoise, VARIANTS } from '../lib/noise.mjs';
import { PEAK_COLUMNS, peaks } from '../lib/proc.mjs';
import { rateOf } from '../lib/timing.mjs';

const NOISE = new URL('../lib/noise.mjs', import.meta.url).href;
const TCP = new URL('../lib/tcp.mjs', import.meta.url);

export async function read({ service, workerPid, megabytes, releasing, seconds }) {
  // As in TensorFlow's pipeline, the worker makes each array once, so that only the transfer is timed.
  const dataset = Dataset.range(VARIANTS)
    .map(fromModule(NOISE, 'noiseOf', megabytes))
    .cache()
    .repeat();
  const check = (element, position) => {
    // The first element comes before the clock starts, so there is time for all of it.
    const stride = position === 0 ? 1 : undefined;
    checkNoise(element.data, { seed: position % VARIANTS, megabytes, position, stride });
    if (releasing) release(element);
  };
  const rate = await rateOf(dataset.distribute({ service }), check, seconds);
  return { rate, mbPerS: rate * megabytes, ...peaks(workerPid) };
}

/** `stretch` lengthens both passes: with few elements a second, a runtime takes longer to warm up. */
function workload({ name, megabytes, stretch = 1, allocators, atLeast, runs }) {
  const ours =
    (releasing) =>
    async (trial, { seconds }) => {
      const { target: service, workers } = await trial.cluster();
      const args = { service, workerPid: workers[0].pid, megabytes, releasing, seconds: seconds * stretch };
      return trial.role(import.meta.url, 'read', args).next();
    };
  const tcp = async (trial, { seconds }) => {
    const sender = trial.role(TCP, 'send', { megabytes });
    const args = { port: await sender.next(), senderPid: sender.pid, megabytes, seconds: seconds * stretch };
    return trial.role(TCP, 'receive', args).next();
  };
  const ratio =
    (own, other, column) =>
    ({ median }) =>
      median(own, column) / median(other, column);
  return {
    name,
    title: `Random float32 arrays of ${megabytes} MB`,
    runs,
    cases: { tensorfeed: ours(false), 'tensorfeed with release()': ours(true), 'Plain TCP': tcp },
    peer: { kind: 'rate', pipeline: 'noise', elementMb: megabytes, variants: VARIANTS, stretch, allocators },
    columns: { mbPerS: 'MB/s', ...PEAK_COLUMNS },
    targets: [
      { what: 'Rate against TensorFlow', value: ratio('tensorfeed', 'TensorFlow', 'rate'), atLeast },
      { what: 'Rate with release() against plain TCP', value: ratio('tensorfeed with release()', 'Plain TCP', 'rate') },
      { what: "Reader's peak memory against TensorFlow's", value: ratio('tensorfeed', 'TensorFlow', 'readerMb') },
      { what: "Worker's peak memory against TensorFlow's", value: ratio('tensorfeed', 'TensorFlow', 'workerMb') },
    ],
  };
}

export const large = workload({
  name: 'large',
  megabytes: 8,
  allocators: ['default', 'tuned'],
  stretch: 3,
  atLeast: 1.5,
});
export const huge = workload({ name: 'huge', megabytes: 256, allocators: ['tuned'], stretch: 2, runs: 3 });
