import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Dataset } from 'tensorfeed';
import { until } from '../support/service.mjs';
import { useSoftwareVulkan } from '../support/webgpu.mjs';

useSoftwareVulkan();

const WATCHER = fileURLToPath(new URL('fixtures/watch-dawn.cjs', import.meta.url));

/** The variables under which a process follows a plan of fixtures/watch-dawn.cjs. */
export const planned = (plan) => ({
  DAWN_PLAN: JSON.stringify(plan),
  NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ''} --require ${JSON.stringify(WATCHER)}`,
});

/** What Dawn was asked for, by the log of a plan: how many devices, and the most bytes of buffers at any time. */
export function readLog(path) {
  const seen = { devices: 0, bytes: 0, peakBytes: 0 };
  for (const line of readFileSync(path, 'utf8').trim().split('\n')) {
    const [event, bytes] = line.split(' ');
    if (event === 'device') seen.devices++;
    seen.peakBytes = Math.max(seen.peakBytes, (seen.bytes += Number(bytes)));
  }
  return seen;
}

/** Work that was fetched ahead may still be ending. After a leak, the test's timeout ends the wait. */
export function untilGpuIsEmpty(service) {
  const memory = Dataset.range(1).mapTensors((_, { tf }) => tf.memory());
  return until(async () => {
    const [{ numTensorsInGPU, numBytesInGPU }] = await memory.distribute({ service }).toArray();
    return numTensorsInGPU === 0 && numBytesInGPU === 0;
  });
}

export const largestDifference = (a, b) => a.reduce((most, value, at) => Math.max(most, Math.abs(value - b[at])), 0);
