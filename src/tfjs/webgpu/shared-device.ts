import { createRequire } from 'node:module';
import { FeedError, messageOf } from '../../errors';
import { locate, WEBGPU_PACKAGE } from '../packages';
import { findAdapter } from './adapter';
import { BufferLimit, NoRoom } from './buffer-limit';
import { type GpuMemory, type Inputs, listInputs, type Values } from './messages';
import type { DataId, TensorInfo, TfjsCore, WebGpuBackend } from './types';

type Outputs = TensorInfo | TensorInfo[];

/** The GPU cannot run a kernel on these inputs. */
export class Declined extends Error {}

/**
 * tfjs's WebGPU backend, within a bound on memory. Its caller starts one `run` or `startRead` at a time. Neither waits
 * for the GPU, unless memory is short.
 */
export class SharedDevice {
  /** Resolves to the reason. */
  readonly lost: Promise<string>;
  isLost = false;
  readonly #limit: BufferLimit;
  readonly #reads = new Set<Promise<unknown>>();
  /** The data whose buffers can be given up, the longest unused first. */
  readonly #resident = new Set<DataId>();
  readonly #byDigest = new Map<string, DataId>();
  readonly #digests = new WeakMap<DataId, string>();
  /** What the running kernel has made. */
  #made: DataId[] | undefined;
  #resolveLost!: (reason: string) => void;

  static async open(limitBytes: number): Promise<SharedDevice> {
    await findAdapter();
    const path = locate(WEBGPU_PACKAGE);
    if (path === undefined) throw new FeedError('FAILED_PRECONDITION', `${WEBGPU_PACKAGE} is not installed`);
    const load = createRequire(path);
    load(path);
    const tf = load('@tensorflow/tfjs-core') as TfjsCore;
    // It would choose by where the data lies, so rounding would depend on what other threads had done.
    tf.env().set('WEBGPU_CPU_FORWARD', false);
    if (!(await tf.setBackend('webgpu'))) throw new FeedError('UNAVAILABLE', 'the adapter gave no device');
    return new SharedDevice(tf, tf.backend() as WebGpuBackend, limitBytes);
  }

  private constructor(
    private readonly tf: TfjsCore,
    private readonly backend: WebGpuBackend,
    limitBytes: number,
  ) {
    this.#limit = new BufferLimit(backend, limitBytes);
    this.lost = new Promise((resolve) => (this.#resolveLost = resolve));
    void backend.device.lost.then(({ reason, message }) => this.#lose(message || reason));
    const write = backend.write.bind(backend);
    backend.write = (...args) => {
      const dataId = write(...args);
      this.#made?.push(dataId);
      return dataId;
    };
    // tfjs would draw the data on a canvas.
    backend.readSync = () => {
      throw new Declined("it reads a tensor's values on the CPU");
    };
  }

  /** Values with the same `digest` are held once. */
  add(values: Values, shape: number[], dtype: string, digest?: string): DataId {
    const known = digest === undefined ? undefined : this.#byDigest.get(digest);
    if (known) this.backend.incRef(known);
    const dataId = known ?? this.backend.write(values, shape, dtype);
    if (digest !== undefined) {
      this.#byDigest.set(digest, dataId);
      this.#digests.set(dataId, digest);
    }
    return dataId;
  }

  release(dataId: DataId): void {
    if (!this.backend.disposeData(dataId)) return;
    this.#resident.delete(dataId);
    this.#byDigest.delete(this.#digests.get(dataId) ?? '');
  }

  async run(name: string, inputs: Inputs<TensorInfo>, attrs: unknown): Promise<Outputs> {
    const kernel = this.tf.getKernel(name, 'webgpu');
    if (!kernel) throw new Declined('tfjs has no WebGPU kernel for it');
    const dataIds = listInputs(inputs).map(({ dataId }) => dataId);
    return this.#withRoom(dataIds, () =>
      this.#attempt(dataIds, () => kernel.kernelFunc({ inputs, attrs, backend: this.backend })),
    );
  }

  /** Resolves once the copy is queued behind the work that makes the data. */
  startRead(dataId: DataId): Promise<{ values: Promise<Values> }> {
    return this.#withRoom([dataId], async () => {
      this.backend.incRef(dataId);
      const values = (this.backend.read(dataId) as Promise<Values>).finally(() => this.release(dataId));
      const done = values.catch((error: unknown) => error instanceof NoRoom || this.#lose(messageOf(error)));
      this.#reads.add(done);
      void done.then(() => this.#reads.delete(done));
      // A want of room is known before this turn of the event loop ends.
      await Promise.race([values, new Promise(setImmediate)]);
      return { values };
    });
  }

  memory(): GpuMemory {
    const { numBytesUsed, numBytesAllocated } = this.backend.bufferManager;
    return {
      numBytesInGPU: numBytesUsed,
      numBytesAllocatedInGPU: numBytesAllocated,
      peakBytesAllocatedInGPU: this.#limit.peakBytes,
      numTensorsInGPU: this.backend.numDataIds(),
    };
  }

  /** Resolves when Dawn has no promise left open, which would abort the process at the end of this thread. */
  async close(): Promise<void> {
    this.backend.device.destroy();
    await Promise.all([this.backend.device.lost, ...this.#reads]);
  }

  #lose(reason: string): void {
    this.isLost = true;
    this.#resolveLost(reason);
  }

  #use(dataId: DataId): void {
    this.#resident.delete(dataId);
    this.#resident.add(dataId);
  }

  #submit(): void {
    this.backend.endComputePassEncoder();
    if (this.backend.commandEncoder) this.backend.submitQueue();
  }

  /** WebGPU reports a fault apart from the call, and leaves zeros in the result. So each kernel is submitted alone. */
  async #attempt(inputs: DataId[], kernel: () => Outputs): Promise<Outputs> {
    const { backend } = this;
    const { device } = backend;
    const counts = inputs.map((dataId) => backend.refCount(dataId));
    const made: DataId[] = (this.#made = []);
    let outputs: Outputs | undefined;
    let failure: Error | undefined;
    for (const filter of ['out-of-memory', 'internal', 'validation'] as const) device.pushErrorScope(filter);
    try {
      for (const dataId of inputs) {
        backend.uploadToGPU(dataId);
        this.#use(dataId);
        // An upload must not share the fate of a faulty kernel, and its staging buffer is freed by this.
        this.#submit();
      }
      outputs = kernel();
    } catch (error) {
      failure = error instanceof NoRoom || error instanceof FeedError ? error : new Declined(messageOf(error));
    }
    this.#made = undefined;
    this.#submit();
    // Before the wait, in which reads may end and let go of their own references.
    if (!outputs) {
      for (const dataId of made) backend.disposeData(dataId, true);
      inputs.forEach((dataId, at) => {
        while (backend.refCount(dataId) > counts[at]) backend.disposeData(dataId);
      });
    }
    const [invalid, internal, full] = await Promise.all([0, 1, 2].map(() => device.popErrorScope()));
    // Any buffer may now be a dead one.
    if (full) this.#lose(`it ran out of memory, so lower gpuMemoryMb: ${full.message.split('\n')[0]}`);
    const fault = full ?? invalid ?? internal;
    for (const { dataId } of [outputs ?? []].flat()) {
      if (fault) this.release(dataId);
      else this.#use(dataId);
    }
    if (outputs && !fault) return outputs;
    throw failure ?? new Declined(fault?.message.split('\n')[0]);
  }

  /** Moves other data to the host's memory until `work` fits, so that no thread fails for what another holds. */
  async #withRoom<T>(needed: DataId[], work: () => Promise<T>): Promise<T> {
    for (let bytes = this.#limit.limitBytes / 4; ; bytes *= 2) {
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof NoRoom)) throw error;
      }
      // The buffers of a read are freed when it ends.
      if (this.#reads.size > 0) await Promise.all(this.#reads);
      else if (!(await this.#spill(bytes, needed))) throw this.#limit.exceeded();
    }
  }

  /** Gives whether there was anything to move. */
  async #spill(bytes: number, needed: DataId[]): Promise<boolean> {
    const { backend } = this;
    const target = backend.bufferManager.numBytesUsed - bytes;
    const spare = [...this.#resident].filter((dataId) => !needed.includes(dataId));
    this.#limit.lifted = true;
    try {
      for (const dataId of spare) {
        await backend.read(dataId);
        backend.releaseResource(dataId);
        this.#resident.delete(dataId);
        if (backend.bufferManager.numBytesUsed <= target) break;
      }
    } catch (error) {
      this.#lose(messageOf(error));
      throw error;
    } finally {
      this.#limit.lifted = false;
    }
    return spare.length > 0;
  }
}
