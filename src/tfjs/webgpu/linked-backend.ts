import { createHash } from 'node:crypto';
import { notice } from '../../util/notice';
import { DeviceClient } from './device-client';
import { belongsOnHost, runOnHost } from './host-kernels';
import { type GpuLink, type Handle, type Inputs, listInputs, mapInputs, type Operand, type Values } from './messages';
import type { Backend, DataId, DataStorage, HostValues, Kernel, TensorInfo, TfjsCore } from './types';

const NAME = 'webgpu';
/** Above that of every backend of tfjs's. */
const PRIORITY = 10;

interface Entry {
  refCount: number;
  /** Where this thread has them. */
  values?: HostValues;
  /** Where the GPU's thread has them. */
  id?: number;
  /** Whether the GPU made them. */
  computed?: boolean;
  /** Whether other threads are likely to have the same. */
  common?: boolean;
}

/** A tfjs backend whose kernels run on the worker's one device. A kernel returns once it is queued there. */
export class LinkedBackend implements Backend {
  readonly isUsingGpuDevice = true;
  readonly #data: DataStorage<Entry>;
  readonly #client: DeviceClient;
  readonly #reported = new Set<string>();
  #nextId = 0;

  /** Registers it with a tfjs that has the JavaScript backend. */
  constructor(
    private readonly tf: TfjsCore,
    link: GpuLink,
  ) {
    this.#data = new tf.DataStorage(this, tf.engine());
    this.#client = new DeviceClient(link);
    tf.registerBackend(NAME, () => this, PRIORITY);
    for (const kernel of tf.getKernelsForBackend('cpu')) {
      const kernelFunc: Kernel['kernelFunc'] = ({ inputs, attrs }) => this.#run(kernel, inputs, attrs);
      tf.registerKernel({ kernelName: kernel.kernelName, backendName: NAME, kernelFunc });
    }
  }

  /** Takes effect at once, as there is nothing to wait for. */
  select(): void {
    if (this.tf.getBackend() !== NAME) void this.tf.setBackend(NAME);
  }

  /** Lets the device keep one copy of these tensors for all the threads that have them. */
  share(tensors: { dataId: DataId }[]): void {
    for (const { dataId } of tensors) if (this.#data.has(dataId)) this.#data.get(dataId).common = true;
  }

  write(values: HostValues | undefined): DataId {
    const dataId = {};
    this.#data.set(dataId, { refCount: 1, values });
    return dataId;
  }

  move(dataId: DataId, values: HostValues, _shape: number[], _dtype: string, refCount: number): void {
    this.#data.set(dataId, { refCount, values });
  }

  async read(dataId: DataId): Promise<HostValues> {
    const entry = this.#data.get(dataId);
    return (entry.values ??= await this.#client.ask('read', entry.id as number));
  }

  readSync(dataId: DataId): HostValues {
    const entry = this.#data.get(dataId);
    return (entry.values ??= this.#client.askSync('read', entry.id as number));
  }

  incRef(dataId: DataId): void {
    this.#data.get(dataId).refCount++;
  }

  refCount(dataId: DataId): number {
    return this.#data.has(dataId) ? this.#data.get(dataId).refCount : 0;
  }

  disposeData(dataId: DataId, force = false): boolean {
    if (!this.#data.has(dataId)) return true;
    const entry = this.#data.get(dataId);
    if (--entry.refCount > 0 && !force) return false;
    if (entry.id !== undefined) this.#client.release(entry.id);
    this.#data.delete(dataId);
    return true;
  }

  numDataIds(): number {
    return this.#data.numDataIds();
  }

  memory(): object {
    return { unreliable: false, ...this.#client.askSync('memory', undefined) };
  }

  floatPrecision(): number {
    return 32;
  }

  epsilon(): number {
    return 1e-7;
  }

  /** Makes `tf.profile()` use the clock on the wall. */
  timerAvailable(): boolean {
    return false;
  }

  #run(kernel: Kernel, inputs: Inputs<TensorInfo>, attrs: unknown): TensorInfo | TensorInfo[] {
    const [name, list] = [kernel.kernelName, listInputs(inputs)];
    if (name === 'Identity' || name === 'Reshape') return this.#view(kernel, inputs, attrs);
    const valuesOf = ({ dataId }: TensorInfo): HostValues | undefined => {
      const { computed, values } = this.#data.get(dataId);
      return computed ? undefined : values;
    };
    const outputs = belongsOnHost(name, list, attrs, valuesOf) ? undefined : this.#runOnDevice(name, inputs, attrs);
    return outputs ?? runOnHost(this.tf, this, kernel, inputs, attrs);
  }

  /** These give the same data another shape. tfjs's own kernels work it out, and ask of a backend only this much. */
  #view({ kernelFunc }: Kernel, inputs: Inputs<TensorInfo>, attrs: unknown): TensorInfo | TensorInfo[] {
    const backend = { incRef: (dataId: DataId) => this.incRef(dataId), data: { get: () => ({}) } };
    return kernelFunc({ inputs, attrs, backend });
  }

  #runOnDevice(name: string, given: Inputs<TensorInfo>, attrs: unknown): TensorInfo | TensorInfo[] | undefined {
    const moved: ArrayBuffer[] = [];
    const inputs = mapInputs(given, (input) => this.#operand(input, moved));
    const result = this.#client.askSync('run', { name, inputs, attrs, firstId: this.#nextId }, moved);
    if ('declined' in result) {
      if (!this.#reported.has(name)) notice(`${name} is left to the CPU, which is slow: ${result.declined}`, 'info');
      this.#reported.add(name);
      return undefined;
    }
    const adopt = ({ id, shape, dtype }: Handle): TensorInfo => {
      const dataId = {};
      this.#data.set(dataId, { refCount: 1, id, computed: true });
      this.#nextId = id + 1;
      return { dataId, shape, dtype };
    };
    return Array.isArray(result.outputs) ? result.outputs.map(adopt) : adopt(result.outputs);
  }

  #operand({ dataId, shape, dtype }: TensorInfo, moved: ArrayBuffer[]): Operand {
    const entry = this.#data.get(dataId);
    if (entry.id !== undefined) return { id: entry.id, shape, dtype };
    // A copy, as they may be a view of a larger buffer, or of one that cannot be moved.
    const values = (entry.values as Values).slice();
    moved.push(values.buffer);
    const digest = entry.common ? createHash('sha256').update(dtype).update(values).digest('base64') : undefined;
    return { id: (entry.id = this.#nextId++), shape, dtype, values, digest };
  }
}
