import { join } from 'node:path';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { generatedImageFolder } from '../../examples/support/shape-images.mjs';
import { largestDifference } from '../accelerator/helpers.mjs';
import { temporaryFolder } from '../support/service.mjs';
import { needsVulkan } from '../support/webgpu.mjs';
import { runExample } from './run-example.mjs';

/** For each number of an embedding of length 1. docs/reference/tfjs.md states it. */
const TOLERANCE = 1e-5;

const images = await generatedImageFolder();
const apart = (a, b) => largestDifference(a.embedding.data, b.embedding.data);

function embed(t, device, runtime) {
  const output = join(temporaryFolder(t), device);
  const { status, stdout, stderr } = runExample('embeddings.mjs', images, '--device', device, '--output', output);
  t.match({ status, stdout, stderr }, { status: 0, stdout: 'Saved 600 embeddings of 32 numbers', stderr: runtime });
  return Dataset.load(output).toArray();
}

t.test('workers compute embeddings', async (t) => {
  const onCpu = await embed(t, 'cpu', 'will run on the CPU');
  t.ok(apart(onCpu[0], onCpu.at(-1)) > 1000 * TOLERANCE, 'those of two images differ');

  await t.test('those from WebGPU agree with those from the CPU', needsVulkan, async (t) => {
    const onGpu = await embed(t, 'gpu', 'will run on WebGPU');
    const pathsOf = (rows) => rows.map(({ path }) => path);
    t.strictSame(pathsOf(onGpu), pathsOf(onCpu));
    const worst = Math.max(...onGpu.map((row, at) => apart(row, onCpu[at])));
    t.ok(worst <= TOLERANCE, `they differ by at most ${worst}`);
  });
});
