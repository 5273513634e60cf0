// Brings a clone, fresh or not, to the point where a command can run. Needs only Node's built-ins.
// Usage: node scripts/setup.mjs [PURPOSE...]
import { buildAddon } from './build/native.mjs';
import { BUILD_PACKAGES, requireBuildTools } from './build/requirements.mjs';
import { buildTypeScript } from './build/typescript.mjs';
import { chosen, main, note, StepError } from './lib/run.mjs';
import {
  kubectl,
  kubernetesServers,
  LATER_NODES,
  nodeFolder,
  pyarrowPython,
  pythonProgram,
  softwareVulkan,
  tensorflowPython,
  weed,
} from './setup/conda.mjs';
import { installPackages } from './setup/debian.mjs';
import { installNodeModules } from './setup/node-modules.mjs';
import { prepareTfjsNode } from './setup/tfjs-node.mjs';
import { prepareZstdNapi } from './setup/zstd-napi.mjs';

const REQUIRED_IN_CI = process.env.CI ? 'required' : 'wanted';

/** What each purpose needs beyond a build. What is 'wanted' may be missing. */
const PURPOSES = {
  build: {},
  test: {
    packages: ['libgtest-dev', 'iproute2', 'openssl'],
    data: 'wanted',
    tfjs: REQUIRED_IN_CI,
    zstd: 'required',
    stores: REQUIRED_IN_CI,
    trainer: REQUIRED_IN_CI,
    vulkan: REQUIRED_IN_CI,
  },
  // The programs that some tests run against. Without them those tests are skipped.
  peers: { browser: REQUIRED_IN_CI, python: REQUIRED_IN_CI, kubernetes: REQUIRED_IN_CI },
  demo: { data: 'wanted', tfjs: 'required' },
  bench: { data: 'wanted', photos: 'wanted', tfjs: 'wanted', stores: 'wanted', trainer: 'wanted' },
  pack: { packages: ['patchelf'] },
  installs: { tfjs: 'required', nodes: 'required', trainer: 'required' },
  lint: { packages: ['clang-format', 'clang-tidy'], trainer: 'required' },
};

function provide(what, levels, step) {
  if (levels.length === 0) return;
  try {
    step();
  } catch (error) {
    if (levels.includes('required') || !(error instanceof StepError)) throw error;
    note(`going on without ${what}: ${error.message}`);
  }
}

await main(() => {
  const needs = chosen(PURPOSES, 'a purpose');
  const all = (key) => needs.flatMap(([, need]) => need[key] ?? []);

  installPackages([...BUILD_PACKAGES, ...all('packages')]);
  requireBuildTools();
  provide('Fashion-MNIST', all('data'), () => installPackages(['dataset-fashion-mnist']));
  provide('photos', all('photos'), () => installPackages(['mate-backgrounds']));
  provide('Chromium', all('browser'), () => installPackages(['chromium']));
  installNodeModules();
  provide('tfjs-node', all('tfjs'), prepareTfjsNode);
  provide('zstd-napi', all('zstd'), prepareZstdNapi);
  provide('TensorFlow for Python', all('python'), tensorflowPython);
  provide('kube-apiserver and etcd', all('kubernetes'), kubernetesServers);
  provide('pyarrow', all('stores'), pyarrowPython);
  provide('PyTorch and JAX', all('trainer'), () => pythonProgram('python'));
  provide('a software Vulkan driver', all('vulkan'), softwareVulkan);
  provide('SeaweedFS', all('stores'), weed);
  provide('kubectl', all('kubernetes'), kubectl);
  provide('later versions of Node', all('nodes'), () => LATER_NODES.forEach(nodeFolder));
  buildAddon();
  buildTypeScript();
});
