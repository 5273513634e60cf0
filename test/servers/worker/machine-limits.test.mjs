// What a worker leaves of a container's memory and of a GPU's.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { memoryLimit } from '../../../dist/util/system/memory-limit.js';
import { temporaryFolder } from '../../support/service.mjs';
import { fixture, run } from '../helpers.mjs';

function folderOf(t, files) {
  const root = temporaryFolder(t);
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), `${text}\n`);
  }
  return root;
}

t.jobs = 2;

t.test('the memory limit is the tightest of all control groups above the process', (t) => {
  const limitOf = (cgroup, limits) => {
    const files = Object.entries(limits).map(([name, text]) => [`sys/fs/cgroup/${name}`, text]);
    return memoryLimit(folderOf(t, { 'proc/self/cgroup': cgroup, ...Object.fromEntries(files) }));
  };
  t.equal(limitOf('0::/', { 'memory.max': 1000 }), 1000, "version 2, in a container's namespace");
  t.equal(limitOf('0::/job/step/task', { 'job/memory.max': 2000, 'job/step/task/memory.max': 'max' }), 2000, 'Slurm');
  t.equal(limitOf('0::/pod/app', { 'pod/memory.max': 4000, 'pod/app/memory.max': 3000 }), 3000);
  const unlimited = '9223372036854771712';
  const version1 = { 'memory/job/memory.limit_in_bytes': 5000, 'memory/job/task/memory.limit_in_bytes': unlimited };
  t.equal(limitOf('5:cpu:/other\n4:memory:/job/task\n0::/', version1), 5000, 'version 1');
  t.equal(limitOf('4:memory:/docker/abc', { 'memory/memory.limit_in_bytes': 6000 }), 6000, 'its own group is the root');
  t.equal(limitOf('0::/', { 'memory.max': 'max' }), Infinity);
  t.equal(limitOf('', {}), Infinity);
  t.end();
});

t.test('threads that each keep to their limit may not fill the container together', async (t) => {
  const { stdout } = await run(t, [fixture('small-container.cjs')]);
  const { modest, greedy, later } = JSON.parse(stdout);
  t.equal(modest, 3);
  t.match(greedy, { code: 'RESOURCE_EXHAUSTED', message: /threads together may hold 300 MB/ });
  t.equal(later, 3);
});

t.test('libtensorflow is told to take GPU memory as it needs it, unless the user has said otherwise', async (t) => {
  const folder = folderOf(t, {
    'node_modules/@tensorflow/tfjs-node-gpu/index.js': `
      const seen = process.env.TF_FORCE_GPU_ALLOW_GROWTH;
      require('node:fs').writeFileSync('probe', seen);
      exports.backend = () => ({ isUsingGpuDevice: true });`,
  });
  const seenWith = async (...setting) =>
    JSON.parse((await run(t, [fixture('gpu-variable.cjs'), folder, ...setting])).stdout);
  t.strictSame(await seenWith(), { probe: 'true', worker: 'true' });
  t.strictSame(await seenWith('false'), { probe: 'false', worker: 'false' });
});
