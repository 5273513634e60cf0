// The main file of the processes in which the doctor and workers try things. Its last line of output is its report.
import { writeSync } from 'node:fs';
import { createRequire } from 'node:module';
import { messageOf } from '../errors';

export type ProbeReport = { result: string } | { failure: string };
export type ProbeName = keyof typeof PROBES;

// Each probe loads only what it tries, so that it fails only for its own reasons.
const load = createRequire(__filename);

const PROBES = {
  load(path: string): string {
    load(path);
    return '';
  },

  async service(): Promise<string> {
    const { Dataset, LocalCluster } = load('../index') as typeof import('../index');
    const cluster = await LocalCluster.start({ workers: 1, threads: 1 });
    const step = 3;
    const multiples = Dataset.range(3).map((x) => x * step);
    const received = (await multiples.distribute({ service: cluster.target }).toArray()).join();
    await cluster.stop();
    if (received !== '0,3,6') throw new Error(`Expected 0,3,6 from the worker, received ${received}`);
    return 'a dispatcher and a worker on loopback ran a function';
  },

  async adapter(): Promise<string> {
    const { findAdapter } = load('../tfjs/webgpu/adapter') as typeof import('../tfjs/webgpu/adapter');
    return JSON.stringify(await findAdapter());
  },

  /** Chooses as a worker without WebGPU does, and gives the backend's name. */
  async backend(): Promise<string> {
    await (load('../tfjs/device') as typeof import('../tfjs/device')).useDevice('auto');
    const { tf, onGpu } = await (load('../tfjs/runtime') as typeof import('../tfjs/runtime')).loadRuntime();
    const math = tf as typeof tf & { sum(values: number[]): { arraySync(): number }; getBackend(): string };
    if (math.sum([1, 2]).arraySync() !== 3) throw new Error('tfjs gave a wrong sum');
    return onGpu ? 'gpu' : math.getBackend();
  },
};

async function attempt(name: ProbeName, argument: string): Promise<ProbeReport> {
  try {
    return { result: await PROBES[name](argument) };
  } catch (error) {
    return { failure: messageOf(error).split('\n')[0] };
  }
}

void attempt(process.argv[2] as ProbeName, process.argv[3]).then((report) => {
  writeSync(1, `\n${JSON.stringify(report)}`);
  process.exit(0);
});
