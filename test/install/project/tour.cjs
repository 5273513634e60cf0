// Uses each library that the addon bundles, and each entry point, through whichever way its caller loaded them.
const { readFileSync } = require('node:fs');

const mappedFiles = () => [...new Set(readFileSync('/proc/self/maps', 'utf8').match(/\/.*\.(so[.\d]*|node)$/gm))];

module.exports = async function tour({ Dataset, LocalCluster, ops }, { ClusterSpec }, { pickUnusedPort }) {
  const cluster = await LocalCluster.start({ workers: 2, threads: 1, workDir: `work-${process.pid}` });
  const read = (dataset) => dataset.distribute({ service: cluster.target, compression: 'zstd' }).toArray();

  const offset = 100;
  const shift = (x) => x + offset;
  const images = Dataset.fromTensorSlices(['jpg', 'png', 'webp', 'gif'].map((kind) => readFileSync(`image.${kind}`)));
  const [onWorker] = await read(Dataset.range(1).map(() => ({ pid: process.pid, version: process.version })));
  const report = {
    captured: await read(Dataset.range(4).map((x) => shift(x * x))),
    workerVersion: onWorker.pid !== process.pid && onWorker.version,
    channels: (await read(images.map(ops.decodeImage()))).map(({ shape }) => shape[2]),
    jobs: new ClusterSpec({ worker: [`localhost:${await pickUnusedPort()}`] }).jobs,
    libraries: mappedFiles(),
    tensors: await read(
      Dataset.range(3)
        .batch(3)
        .mapTensors((x, { tf }) => tf.mul(x, offset)),
    ).then(
      ([batch]) => batch.toArray(),
      (error) => error.message,
    ),
  };
  await cluster.stop();
  console.log(JSON.stringify(report));
};
