// The parts of WebGPU and of tfjs's interface for backends that this folder calls. Their own types need the DOM's.
import type { Inputs, Values } from './messages';

export interface GpuBuffer {
  readonly size: number;
  destroy(): void;
}

export interface GpuDevice {
  readonly limits: { maxBufferSize: number; maxStorageBufferBindingSize: number };
  readonly lost: Promise<{ reason: string; message: string }>;
  pushErrorScope(filter: 'validation' | 'internal' | 'out-of-memory'): void;
  popErrorScope(): Promise<{ message: string } | null>;
  destroy(): void;
}

export type DataId = object;

export interface TensorInfo {
  dataId: DataId;
  shape: number[];
  dtype: string;
}

/** Strings are kept as their UTF-8 bytes. */
export type HostValues = Values | Uint8Array[];

export interface Backend {
  write(values: HostValues | undefined, shape: number[], dtype: string): DataId;
  read(dataId: DataId): Promise<HostValues>;
  readSync(dataId: DataId): HostValues;
  incRef(dataId: DataId): void;
  refCount(dataId: DataId): number;
  disposeData(dataId: DataId, force?: boolean): boolean;
  numDataIds(): number;
}

export interface BufferManager {
  freeBuffers: Map<string, GpuBuffer[]>;
  numFreeBuffers: number;
  numBytesUsed: number;
  numBytesAllocated: number;
  acquireBuffer(size: number, usage: number, mappedAtCreation?: boolean, reuse?: boolean): GpuBuffer;
}

export interface WebGpuBackend extends Backend {
  readonly device: GpuDevice;
  readonly bufferManager: BufferManager;
  readonly commandEncoder: object | null;
  uploadToGPU(dataId: DataId): void;
  releaseResource(dataId: DataId): void;
  endComputePassEncoder(): void;
  submitQueue(): void;
}

export interface Kernel {
  kernelName: string;
  backendName: string;
  kernelFunc: (call: { inputs: Inputs<TensorInfo>; attrs: unknown; backend: unknown }) => TensorInfo | TensorInfo[];
}

export interface DataStorage<T> {
  /** Fetches data that another backend holds, by way of `move()`. */
  get(dataId: DataId): T;
  set(dataId: DataId, value: T): void;
  has(dataId: DataId): boolean;
  delete(dataId: DataId): boolean;
  numDataIds(): number;
}

export interface TfjsCore {
  DataStorage: new <T>(backend: object, mover: object) => DataStorage<T>;
  engine(): object;
  env(): { set(flag: string, value: unknown): void };
  backend(): Backend;
  getBackend(): string;
  setBackend(name: string): Promise<boolean>;
  findBackend(name: string): Backend;
  registerBackend(name: string, factory: () => object, priority: number): boolean;
  getKernel(name: string, backendName: string): Kernel | undefined;
  getKernelsForBackend(backendName: string): Kernel[];
  registerKernel(kernel: Kernel): void;
}
