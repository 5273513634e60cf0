import { join } from 'node:path';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { generatedImageFolder } from '../../examples/support/shape-images.mjs';
import { largestDifference } from '../accelerator/helpers.mjs';
import { temporaryFolder } from '../support/service.mjs';
import { needsVulkan } from '../support/webgpu.mjs';
import { runExample } from './run-example.mjs';

/** For each number of an embedding of length 1. docs/reference/gpu.md states it. */
const TOLERANCE = 1e-5;

t.test('the embeddings from WebGPU agree with those from the CPU', needsVulkan, async (t) => {
  const [images, folder] = [await generatedImageFolder(), temporaryFolder(t)];
  const embed = (device, runtime) => {
    const output = join(folder, device);
    const { status, stdout, stderr } = runExample('gpu-embeddings.mjs', images, '--device', device, '--output', output);
    t.match({ status, stdout, stderr }, { status: 0, stdout: 'Saved 600 embeddings of 32 numbers', stderr: runtime });
    return Dataset.load(output).toArray();
  };
  const [onGpu, onCpu] = [await embed('gpu', 'will run on WebGPU'), await embed('cpu', 'will run on the CPU')];
  const pathsOf = (rows) => rows.map(({ path }) => path);
  t.strictSame(pathsOf(onGpu), pathsOf(onCpu));
  const apart = (a, b) => largestDifference(a.embedding.data, b.embedding.data);
  const worst = Math.max(...onGpu.map((row, at) => apart(row, onCpu[at])));
  t.ok(worst <= TOLERANCE, `they differ by at most ${worst}`);
  t.ok(apart(onGpu[0], onGpu.at(-1)) > 1000 * TOLERANCE, 'and those of two images by far more');
});
