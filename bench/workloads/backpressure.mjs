import { setTimeout as sleep } from 'node:timers/promises';
import { Dataset, fromModule } from 'tensorfeed';
import { checkNoise } from '../lib/noise.mjs';
import { cpuMs, residentMb } from '../lib/proc.mjs';
import { now } from '../lib/timing.mjs';

const NOISE = new URL('../lib/noise.mjs', import.meta.url).href;
const MEGABYTES = 8;
const MODES = ['distributed_epoch', 'parallel_epochs'];
const PAUSE_AT = 20;
/** Far enough past the pause to have emptied the buffers, so that the worker is busy at the break. */
const BREAK_AT = 80;

async function pause(workerPid, seconds) {
  const sample = () => [process.pid, workerPid].map(residentMb);
  // Buffers fill first, as they should.
  await sleep(1500 * seconds);
  const before = sample();
  await sleep(3000 * seconds);
  const [readerMb, workerMb] = sample();
  return { readerMb, workerMb, readerGrowthMb: readerMb - before[0], workerGrowthMb: workerMb - before[1] };
}

export async function read({ service, processingMode, workerPid, seconds }) {
  const dataset = Dataset.range(Infinity).map(fromModule(NOISE, 'noiseOf', MEGABYTES));
  let [position, memory, brokeAt] = [0];
  for await (const { data } of dataset.distribute({ service, processingMode })) {
    checkNoise(data, { seed: position, megabytes: MEGABYTES, position });
    if (++position === PAUSE_AT) memory = await pause(workerPid, seconds);
    if (position < BREAK_AT) continue;
    brokeAt = now();
    break;
  }
  return { memory, brokeAt };
}

const under =
  (processingMode) =>
  async (trial, { seconds }) => {
    const { target: service, workers } = await trial.cluster();
    const workerPid = workers[0].pid;
    const reader = trial.role(import.meta.url, 'read', { service, processingMode, workerPid, seconds });
    const { memory, brokeAt } = await reader.next();
    await reader.exited;
    const exitMs = now() - brokeAt;

    await sleep(Math.max(0, brokeAt + 1000 - now()));
    const [start, used] = [now(), cpuMs(workerPid)];
    await sleep(3000 * seconds);
    return { ...memory, exitMs, cpuPercent: (100 * (cpuMs(workerPid) - used)) / (now() - start) };
  };

const inEitherMode =
  (column) =>
  ({ worst }) =>
    Math.max(...MODES.map((mode) => worst(mode, column)));

export const backpressure = {
  name: 'backpressure',
  title: ({ seconds }) =>
    `A reader of an endless stream of ${MEGABYTES} MB elements pauses, reads on, and breaks. Growth is over ${(3 * seconds).toFixed(1)} s of the pause`,
  runs: 1,
  cases: Object.fromEntries(MODES.map((mode) => [mode, under(mode)])),
  columns: {
    readerMb: 'Reader holds, MB',
    readerGrowthMb: 'Reader grew, MB',
    workerMb: 'Worker holds, MB',
    workerGrowthMb: 'Worker grew, MB',
    exitMs: 'Exit after break, ms',
    cpuPercent: 'Worker CPU from 1 s after break, %',
  },
  targets: [
    { what: "Reader's growth, at worst", value: inEitherMode('readerGrowthMb'), unit: 'MB', atMost: 2 * MEGABYTES },
    { what: "Worker's growth, at worst", value: inEitherMode('workerGrowthMb'), unit: 'MB', atMost: 2 * MEGABYTES },
    { what: 'Exit after break, at worst', value: inEitherMode('exitMs'), unit: 'ms', atMost: 1000 },
    // An idle worker spends about 160 ms once, some 8 s after its start. One that ran on would take a whole core.
    { what: "Worker's CPU after break, at worst", value: inEitherMode('cpuPercent'), unit: '% of a core', atMost: 10 },
  ],
};
