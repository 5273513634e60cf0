import type { MessagePort } from 'node:worker_threads';
import type { ErrorData } from '../../util/error-data';

/** A thread's line to the GPU's thread. That raises `bell` after each answer, for a caller that blocks. */
export interface GpuLink {
  port: MessagePort;
  bell: Int32Array;
}

export type Values = Float32Array | Int32Array | Uint8Array;

/** A tensor, whose data the GPU's thread knows by `id`. Each link has ids of its own. */
export interface Handle {
  id: number;
  shape: number[];
  dtype: string;
}

export interface Operand extends Handle {
  /** Sent the first time that the data is used. */
  values?: Values;
  /** A digest of the values, where other threads may send the same. */
  digest?: string;
}

/** A kernel's inputs, by place or by name. */
export type Inputs<T> = T[] | Record<string, T | T[] | null | undefined>;

export interface KernelCall {
  name: string;
  inputs: Inputs<Operand>;
  attrs: unknown;
  /** The first output gets this id, and any others those after it. */
  firstId: number;
}

/** `declined` says why the GPU cannot run the call, which the CPU may. */
export type KernelResult = { outputs: Handle | Handle[] } | { declined: string };

/** Of the whole device. `tf.memory()` includes it, and the first two names are tfjs's. */
export interface GpuMemory {
  numBytesInGPU: number;
  numBytesAllocatedInGPU: number;
  peakBytesAllocatedInGPU: number;
  numTensorsInGPU: number;
}

/** What each operation takes, and what it gives. */
export interface Operations {
  run: [KernelCall, KernelResult];
  read: [number, Values];
  memory: [undefined, GpuMemory];
}

export type Request =
  | { [O in keyof Operations]: { id: number; operation: O; args: Operations[O][0] } }[keyof Operations]
  | { operation: 'release'; args: number[] };

export interface Answer {
  id: number;
  result?: unknown;
  error?: ErrorData;
}

export interface GpuSetup {
  memoryMb: number;
}

export function mapInputs<T extends object, U>(inputs: Inputs<T>, change: (input: T) => U): Inputs<U> {
  if (Array.isArray(inputs)) return inputs.map(change);
  return Object.fromEntries(
    Object.entries(inputs).map(([name, input]) => [
      name,
      Array.isArray(input) ? input.map(change) : input && change(input),
    ]),
  );
}

export const listInputs = <T extends object>(inputs: Inputs<T>): T[] =>
  (Object.values(inputs).flat() as (T | null | undefined)[]).filter((input) => input !== null && input !== undefined);

export const sizeOf = (shape: readonly number[]): number => shape.reduce((size, length) => size * length, 1);
