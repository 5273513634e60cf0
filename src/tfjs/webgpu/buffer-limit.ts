import { FeedError } from '../../errors';
import type { BufferManager, WebGpuBackend } from './types';

const inMb = (bytes: number): number => Math.ceil(bytes / 2 ** 20);

/** The buffers in use leave no room for another. */
export class NoRoom extends Error {}

/** tfjs keeps every buffer for reuse by a tensor of the same size, so varying shapes would fill any GPU. */
export class BufferLimit {
  peakBytes = 0;
  /** Set while room is being made, which takes a buffer to read each tensor through. */
  lifted = false;
  readonly #buffers: BufferManager;

  constructor(
    { bufferManager: buffers, device: { limits } }: WebGpuBackend,
    readonly limitBytes: number,
  ) {
    this.#buffers = buffers;
    const largest = Math.min(limits.maxBufferSize, limits.maxStorageBufferBindingSize);
    const acquire = buffers.acquireBuffer.bind(buffers);
    buffers.acquireBuffer = (size, usage, mappedAtCreation, reuse = true) => {
      if (size > largest) {
        throw new FeedError(
          'RESOURCE_EXHAUSTED',
          `A tensor needs ${inMb(size)} MB, and this GPU takes at most ${inMb(largest)} MB in one. Use smaller batches`,
        );
      }
      // An upload fills a reused buffer through a new one, and tfjs would lose the first if the second were refused.
      if (mappedAtCreation || !reuse || !buffers.freeBuffers.get(`${size}_${usage}`)?.length) this.#admit(size);
      const buffer = acquire(size, usage, mappedAtCreation, reuse);
      this.peakBytes = Math.max(this.peakBytes, buffers.numBytesAllocated);
      return buffer;
    };
  }

  exceeded(): FeedError {
    return new FeedError(
      'RESOURCE_EXHAUSTED',
      `One operation needs more of the GPU's memory than the ${inMb(this.limitBytes)} MB that the worker's ` +
        'gpuMemoryMb allows. Raise that, or use smaller batches',
    );
  }

  /** Destroys unused buffers, those of the oldest sizes first, until `size` more bytes fit. */
  #admit(size: number): void {
    const buffers = this.#buffers;
    const fits = (): boolean => buffers.numBytesAllocated + size <= this.limitBytes;
    for (const free of buffers.freeBuffers.values()) {
      if (fits()) return;
      for (const buffer of free.splice(0)) {
        buffers.numBytesAllocated -= buffer.size;
        buffers.numFreeBuffers--;
        buffer.destroy();
      }
    }
    if (!fits() && !this.lifted) throw new NoRoom();
  }
}
