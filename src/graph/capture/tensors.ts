import type { DataByDType } from '../../element/dtype';
import { NDArray } from '../../element/ndarray';
import type { TensorRecord } from './format';
import { loadModule } from './modules';
import { TFJS_CORE } from './tfjs-packages';

type TensorDType = 'float32' | 'int32' | 'bool' | 'complex64' | 'string';

export interface Tensor {
  dtype: TensorDType;
  shape: number[];
  isDisposed: boolean;
  dataSync(): DataByDType[TensorDType];
  dispose(): void;
}

interface Tfjs {
  tensor(values: unknown, shape: number[], dtype: TensorDType): Tensor;
  complex(real: Tensor, imaginary: Tensor): Tensor;
  keep(tensor: Tensor): Tensor;
  tidy(run: () => Tensor): Tensor;
}

export function isTensor(value: object): value is Tensor {
  const { dataSync, shape } = value as Partial<Tensor>;
  return typeof dataSync === 'function' && 'dataId' in value && Array.isArray(shape);
}

export function captureTensor(tensor: Tensor): TensorRecord {
  return { kind: 'tensor', value: new NDArray(tensor.dtype, [...tensor.shape], tensor.dataSync()) };
}

export function reviveTensor({ value }: TensorRecord): Tensor {
  const tf = loadModule(TFJS_CORE) as Tfjs;
  const shape = [...value.shape];
  const build = (): Tensor => {
    if (value.dtype !== 'complex64') return tf.tensor(value.data, shape, value.dtype as TensorDType);
    const [real, imaginary] = [0, 1].map((part) => (value.data as Float32Array).filter((_, at) => at % 2 === part));
    return tf.complex(tf.tensor(real, shape, 'float32'), tf.tensor(imaginary, shape, 'float32'));
  };
  // Kept, so that it outlives any tidy() that the caller is in.
  return tf.keep(tf.tidy(build));
}

const owners = new FinalizationRegistry<Tensor[]>((tensors) => tensors.forEach((tensor) => tensor.dispose()));

/** tfjs frees nothing by itself, and a worker revives functions for as long as it runs. */
export function disposeWith(owner: object, tensors: Tensor[]): void {
  if (tensors.length > 0) owners.register(owner, tensors);
}
