// Apart from s3.test.mjs, whose one second of patience is too short for a server with hundreds of requests at once.
import { readFileSync, statSync } from 'node:fs';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { read } from '../dataset/helpers.mjs';
import { fileMaker } from '../files/helpers.mjs';
import { needsS3 } from '../support/s3.mjs';
import { range, startCluster } from '../support/service.mjs';
import { useS3 } from './helpers.mjs';

t.test('a shuffle makes a request for many records, and gives the order of local files', needsS3, async (t) => {
  const { s3, proxy } = await useS3(t);
  const { target: service } = await startCluster(t, { workers: 2 });
  const rows = range(150_000).map((id) => `${id},${'x'.repeat(250)}\n`);
  const path = fileMaker(t)(`id,text\n${rows.join('')}`);
  await s3.put('s3://data/sorted.csv', readFileSync(path));
  for (const bufferSize of [1000, undefined]) {
    const idsIn = (file) =>
      Dataset.csv(file, { columns: ['id'] })
        .shuffle({ seed: 1, bufferSize })
        .map(({ id }) => id)
        .batch(5000);
    const remote = idsIn('s3://data/sorted.csv').distribute({ service });
    await proxy.take();
    t.ok((await read(remote)).join() === (await read(idsIn(path))).join());
    const requests = await proxy.take();
    t.ok(requests.length < rows.length / 50, `${requests.length} requests`);
    // A slow split may also run on the second worker.
    const fetched = requests.reduce((sum, { bytes }) => sum + bytes, 0) / statSync(path).size;
    t.ok(fetched < 3, `${fetched} times the file`);
  }
});
