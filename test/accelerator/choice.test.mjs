// Which device a worker takes, and what it and the doctor say.
import { spawnSync } from 'node:child_process';
import t from 'tap';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { copyOfPackage } from '../install/package-copy.mjs';
import { needsVulkan } from '../support/webgpu.mjs';
import { planned } from './helpers.mjs';

const WORKER = ['worker', '--dispatcher', '127.0.0.1:1', '--connect-timeout-ms', '1'];
const NO_DRIVER = { VK_DRIVER_FILES: '/dev/null' };

const tensorfeed = (args, env) =>
  spawnSync(process.execPath, [inRoot('dist/cli/main.js'), ...args], {
    encoding: 'utf8',
    env: { ...process.env, ...env },
  });

function findings(env) {
  const all = JSON.parse(tensorfeed(['doctor', '--json'], env).stdout);
  return ['WebGPU', 'Tensors run on'].map((name) => all.find(({ subject }) => subject === name));
}

t.test('only --device gpu takes a software driver', needsVulkan, async (t) => {
  const env = planned({ hasGpuFiles: true });
  t.match(tensorfeed(WORKER, env).stderr, 'will run on the CPU');
  t.match(
    tensorfeed([...WORKER, '--device', 'gpu'], env).stderr,
    /will run on WebGPU, with llvmpipe.*a software driver/,
  );
  t.match(findings(env), [{ verdict: 'ok', detail: /^llvmpipe.*only --device gpu takes$/ }, { detail: /^the CPU/ }]);
});

t.test('the default takes an adapter that says it is hardware, and --device cpu does not', needsVulkan, async (t) => {
  const env = planned({ hasGpuFiles: true, poseAsHardware: true });
  t.match(tensorfeed(WORKER, env).stderr, /will run on WebGPU, with Card A$/m);
  t.match(tensorfeed([...WORKER, '--device', 'cpu'], env).stderr, 'will run on the CPU');
  t.match(findings(env), [{ detail: /^Card A$/ }, { verdict: 'ok', detail: /^WebGPU, with Card A$/ }]);
});

t.test('with no driver or no packages, --device gpu says what to install', async (t) => {
  t.match(tensorfeed(WORKER, { ...NO_DRIVER, ...planned({ hasGpuFiles: true }) }).stderr, 'will run on the CPU');
  t.match(tensorfeed([...WORKER, '--device', 'gpu'], NO_DRIVER), {
    status: 1,
    stderr: /'gpu', but WebGPU found no adapter. Install Vulkan's loader/,
  });
  const bare = copyOfPackage();
  t.match(bare.tensorfeed(...WORKER, '--device', 'gpu'), {
    status: 1,
    stderr: 'npm install webgpu @tensorflow/tfjs-backend-webgpu @tensorflow/tfjs`',
  });
  t.match(bare.tensorfeed('doctor').stdout, /^absent +WebGPU .*\n.*npm install "webgpu@/m);
});
