import type * as tf from '@tensorflow/tfjs-node';
import { Dataset, type NDArray } from 'tensorfeed';

export async function train(model: tf.LayersModel, sequential: tf.Sequential, tensor: tf.Tensor2D): Promise<void> {
  const examples = Dataset.fromTensorSlices({ x: tensor, y: [1, 2] }).batch(2);
  const data = examples.toTfjs({ xs: 'x', ys: 'y' });
  await model.fitDataset(data, { epochs: 1, validationData: data });
  await sequential.fitDataset(Dataset.zip(examples, examples).toTfjs({ xs: 0, ys: 1 }), { epochs: 1 });
  await model.evaluateDataset(data, {});
  (await Dataset.range(1)
    .map(() => tensor)
    .toArray()) satisfies NDArray[];
}
