import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import tf from '@tensorflow/tfjs';

// Otherwise it advises installing tfjs-node.
tf.enableProdMode();

/** Saves a small convolutional model, from images of any size to `units` numbers. Even untrained filters tell textures apart. */
export async function saveEncoder(folder, units = 32) {
  const seeded = (seed) => ({ kernelInitializer: tf.initializers.glorotUniform({ seed }) });
  const filters = { strides: 2, padding: 'same', activation: 'relu' };
  const layers = [
    tf.layers.conv2d({ inputShape: [null, null, 3], filters: 16, kernelSize: 5, ...filters, ...seeded(1) }),
    tf.layers.conv2d({ filters: 32, kernelSize: 3, ...filters, ...seeded(2) }),
    tf.layers.globalAveragePooling2d({}),
    tf.layers.dense({ units, ...seeded(3) }),
  ];
  const write = async ({ modelTopology, weightSpecs, weightData }) => {
    const weightsManifest = [{ paths: ['weights.bin'], weights: weightSpecs }];
    writeFileSync(join(folder, 'model.json'), JSON.stringify({ modelTopology, weightsManifest }));
    writeFileSync(join(folder, 'weights.bin'), new Uint8Array(weightData));
  };
  await tf.sequential({ layers }).save(tf.io.withSaveHandler(write));
  return folder;
}
