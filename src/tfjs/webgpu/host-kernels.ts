import { type Inputs, mapInputs, sizeOf } from './messages';
import type { Backend, HostValues, Kernel, TensorInfo, TfjsCore } from './types';

/** Below this many numbers, work on integers is usually work on shapes and indices. */
const SMALL_SIZE = 1000;
/** tfjs's shaders load integers as float32, which holds them exactly up to here. */
const LARGEST_EXACT = 2 ** 24;
const GPU_DTYPES = ['float32', 'int32', 'bool'];

/** Whether a kernel is better run by tfjs's JavaScript backend. It never depends on what other threads do. */
export function belongsOnHost(
  name: string,
  inputs: TensorInfo[],
  attrs: unknown,
  valuesOf: (input: TensorInfo) => HostValues | undefined,
): boolean {
  const { dtype: wanted = 'float32' } = (attrs ?? {}) as { dtype?: string };
  if (name === 'Complex' || !GPU_DTYPES.includes(wanted)) return true;
  if (inputs.some(({ dtype, shape }) => !GPU_DTYPES.includes(dtype) || sizeOf(shape) === 0)) return true;
  // The shader checks an image's index against the number of boxes, and leaves out the crops that it finds too high.
  if (name === 'CropAndResize' && inputs[1].shape[0] < inputs[0].shape[0]) return true;
  if (inputs.some(({ dtype }) => dtype === 'float32')) return false;
  const isInexact = (values: HostValues | undefined): boolean =>
    values instanceof Int32Array && values.some((value) => Math.abs(value) > LARGEST_EXACT);
  if (inputs.every(({ shape }) => sizeOf(shape) < SMALL_SIZE)) return true;
  return !(name === 'Cast' && wanted === 'float32') && inputs.some((input) => isInexact(valuesOf(input)));
}

/** Runs a kernel of tfjs's JavaScript backend on the tensors of another backend. */
export function runOnHost(
  tf: TfjsCore,
  backend: Backend,
  { kernelFunc }: Kernel,
  inputs: Inputs<TensorInfo>,
  attrs: unknown,
): TensorInfo | TensorInfo[] {
  // On its first use it would advise installing tfjs-node.
  const cpu = Object.assign(tf.findBackend('cpu'), { firstUse: false });
  const borrowed: TensorInfo[] = [];
  const borrow = (info: TensorInfo): TensorInfo => (borrowed.push(info), info);
  const lend = (values: HostValues, shape: number[], dtype: string): TensorInfo => {
    if (dtype !== 'complex64') return borrow({ dataId: cpu.write(values, shape, dtype), shape, dtype });
    const part = (first: number): Float32Array => (values as Float32Array).filter((_, at) => at % 2 === first);
    const parts = { real: lend(part(0), shape, 'float32'), imag: lend(part(1), shape, 'float32') };
    const join = tf.getKernel('Complex', 'cpu') as Kernel;
    return borrow(join.kernelFunc({ inputs: parts, attrs: {}, backend: cpu }) as TensorInfo);
  };
  const takeBack = (output: TensorInfo): TensorInfo => {
    const { dataId, shape, dtype } = borrow(output);
    return { dataId: backend.write(cpu.readSync(dataId), shape, dtype), shape, dtype };
  };
  try {
    const lent = mapInputs(inputs, ({ dataId, shape, dtype }) => lend(backend.readSync(dataId), shape, dtype));
    const outputs = kernelFunc({ inputs: lent, attrs, backend: cpu });
    return Array.isArray(outputs) ? outputs.map(takeBack) : takeBack(outputs);
  } finally {
    for (const { dataId } of borrowed) cpu.disposeData(dataId);
  }
}
