import { FeedError } from '../../errors';
import { toErrorData } from '../../util/error-data';
import {
  type Answer,
  type GpuLink,
  type Handle,
  type KernelCall,
  type KernelResult,
  mapInputs,
  type Request,
} from './messages';
import { Declined, type SharedDevice } from './shared-device';
import type { DataId, TensorInfo } from './types';

/** The data that one thread has on the device, by its ids. */
type Holdings = Map<number, DataId>;

function held(holdings: Holdings, id: number): DataId {
  const dataId = holdings.get(id);
  if (!dataId) throw new FeedError('INTERNAL', 'A tensor is not on the GPU');
  return dataId;
}

/** Answers a worker's threads, in the order in which they ask. */
export class DeviceServer {
  #queue = Promise.resolve();
  #stopped = false;

  constructor(private readonly device: SharedDevice) {}

  serve({ port, bell }: GpuLink): void {
    const holdings: Holdings = new Map();
    const answer = (message: Answer): void => {
      // It could be wrong, or an error that no element is to blame for. The worker is about to end the thread.
      if (this.device.isLost) return;
      port.postMessage(message);
      Atomics.add(bell, 0, 1);
      Atomics.notify(bell, 0);
    };
    port.on('message', (request: Request) => this.#enqueue(() => this.#obey(request, holdings, answer)));
    port.on('close', () => this.#enqueue(() => this.#release(holdings, [...holdings.keys()])));
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#queue;
    await this.device.close();
  }

  #enqueue(work: () => void | Promise<void>): void {
    this.#queue = this.#queue.then(() => (this.#stopped || this.device.isLost ? undefined : work()));
  }

  async #obey(request: Request, holdings: Holdings, answer: (message: Answer) => void): Promise<void> {
    if (request.operation === 'release') {
      this.#release(holdings, request.args);
      return;
    }
    const { id } = request;
    const succeed = (result: unknown): void => answer({ id, result });
    const fail = (error: unknown): void => answer({ id, error: toErrorData(error) });
    try {
      if (request.operation === 'memory') succeed(this.device.memory());
      else if (request.operation === 'run') succeed(await this.#run(request.args, holdings));
      // Later requests do not wait for the values.
      else (await this.device.startRead(held(holdings, request.args))).values.then(succeed, fail);
    } catch (error) {
      fail(error);
    }
  }

  async #run({ name, inputs, attrs, firstId }: KernelCall, holdings: Holdings): Promise<KernelResult> {
    const infos = mapInputs(inputs, ({ id, shape, dtype, values, digest }): TensorInfo => {
      if (values) holdings.set(id, this.device.add(values, shape, dtype, digest));
      return { dataId: held(holdings, id), shape, dtype };
    });
    const hold = ({ dataId, shape, dtype }: TensorInfo, at = 0): Handle => {
      holdings.set(firstId + at, dataId);
      return { id: firstId + at, shape, dtype };
    };
    try {
      const outputs = await this.device.run(name, infos, attrs);
      return { outputs: Array.isArray(outputs) ? outputs.map(hold) : hold(outputs) };
    } catch (error) {
      if (error instanceof Declined) return { declined: error.message };
      throw error;
    }
  }

  #release(holdings: Holdings, ids: number[]): void {
    for (const id of ids) {
      this.device.release(held(holdings, id));
      holdings.delete(id);
    }
  }
}
