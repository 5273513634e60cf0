import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { cacheDir } from '../lib/paths.mjs';
import { isOnPath, note, run, StepError } from '../lib/run.mjs';

// A prefix holds its own path, so it cannot be made aside and renamed. This file, written last, marks a whole one.
const COMPLETE = '.tensorfeed-complete';

/** A prefix that is there already, for tests, which install nothing. */
export function cachedPrefix(name) {
  const prefix = path.join(cacheDir(), name);
  return existsSync(path.join(prefix, COMPLETE)) ? prefix : undefined;
}

/** Returns a cached conda-forge prefix, made if need be; undefined if that takes a micromamba that is not there. */
export function condaPrefix(name, specs) {
  const prefix = path.join(cacheDir(), name);
  if (cachedPrefix(name)) return prefix;
  if (!isOnPath('micromamba')) return undefined;

  note(`installing ${specs.join(' ')} from conda-forge into ${prefix}`);
  rmSync(prefix, { recursive: true, force: true });
  mkdirSync(cacheDir(), { recursive: true });
  run('micromamba', ['create', '-y', '-p', prefix, '--override-channels', '-c', 'conda-forge', ...specs], {
    quiet: true,
  });
  writeFileSync(path.join(prefix, COMPLETE), '');
  return prefix;
}

/** Later versions need a newer libstdc++ than Debian 12 has. */
export function condaLibtensorflow() {
  return condaPrefix('libtensorflow-2.15.0', ['libtensorflow=2.15.0']);
}

const TENSORFLOW = 'tensorflow-2.19.1';

/** The path of a Python that has TensorFlow, if one was installed. */
export function cachedTensorflowPython() {
  const prefix = cachedPrefix(TENSORFLOW);
  return prefix && path.join(prefix, 'bin/python');
}

/** The path of a Python that has TensorFlow. Throws if there can be none. */
export function tensorflowPython() {
  const prefix = condaPrefix(TENSORFLOW, ['python=3.12', 'tensorflow-cpu=2.19.1', 'pillow']);
  if (!prefix) throw new StepError('installing TensorFlow for Python needs micromamba, which is not on PATH');
  return path.join(prefix, 'bin/python');
}

const KUBERNETES = 'kubernetes-1.34.3';

/** The folder that holds kube-apiserver and etcd, if they were installed. */
export function cachedKubernetesServers() {
  const prefix = cachedPrefix(KUBERNETES);
  return prefix && path.join(prefix, 'bin');
}

/** Installs kube-apiserver and etcd, or throws. */
export function kubernetesServers() {
  if (!condaPrefix(KUBERNETES, ['kubernetes-server=1.34.3', 'etcd=3.4.16'])) {
    throw new StepError('installing kube-apiserver and etcd needs micromamba, which is not on PATH');
  }
}

/** The folder that holds a package's programs. Throws if there can be none. */
function programsOf(name, ...specs) {
  const prefix = condaPrefix(name, specs);
  if (!prefix) throw new StepError(`installing ${specs.join(' ')} needs micromamba, which is not on PATH`);
  return path.join(prefix, 'bin');
}

const KUBECTL = 'kubectl-1.34.3';

/** The path of kubectl, if it was installed. */
export function cachedKubectl() {
  const prefix = cachedPrefix(KUBECTL);
  return prefix && path.join(prefix, 'bin/kubectl');
}

export const kubectl = () => programsOf(KUBECTL, 'kubernetes-client=1.34.3');

const PYARROW = 'pyarrow-25';
const SEAWEEDFS = 'seaweedfs-4.18';

function cachedProgram(name, program) {
  const prefix = cachedPrefix(name);
  return prefix && path.join(prefix, 'bin', program);
}

/** The path of a Python that has pyarrow, if one was installed. */
export const cachedPyarrowPython = () => cachedProgram(PYARROW, 'python');
export const pyarrowPython = () => path.join(programsOf(PYARROW, 'python=3.12', 'pyarrow=25', 'numpy'), 'python');

/** The path of SeaweedFS, which serves S3, if it was installed. */
export const cachedWeed = () => cachedProgram(SEAWEEDFS, 'weed');
export const weed = () => path.join(programsOf(SEAWEEDFS, 'seaweedfs=4.18'), 'weed');

const VULKAN = 'lavapipe-26';

/** The prefix of a Vulkan driver that computes on the CPU, if it was installed. Debian 12's is too old for Dawn. */
export const cachedSoftwareVulkan = () => cachedPrefix(VULKAN);
export const softwareVulkan = () => programsOf(VULKAN, 'mesa-lavapipe=26', 'libvulkan-loader');

const TRAINER = 'trainer-3';
const CLIENT_PACKAGES = ['numpy', 'grpcio', 'python-xxhash', 'cramjam', 'ml_dtypes'];
const TRAINER_PACKAGES = [
  ...['python=3.12', ...CLIENT_PACKAGES],
  ...['pytorch-cpu=2', 'torchvision', 'torchdata', 'tokenizers', 'jax', 'jaxlib=*=cpu*'],
  ...['pyarrow-core', 'libparquet', 'pytest=9', 'ruff=0.16', 'mypy'],
];

/** The path of a program beside the Python that has PyTorch, JAX and all that python/ needs, if that was installed. */
export const cachedPythonProgram = (program) => cachedProgram(TRAINER, program);
export const pythonProgram = (program) => path.join(programsOf(TRAINER, ...TRAINER_PACKAGES), program);

const DATALOADER = 'dataloader-1';

/** The benchmark's Python with PyTorch's DataLoader and its usual readers. */
export const cachedDataLoaderPython = () => cachedProgram(DATALOADER, 'python');
export const installDataLoaderPython = () =>
  condaPrefix(DATALOADER, ['python=3.12', 'pytorch-cpu=2', 'torchvision', 'webdataset', 'pyarrow=25']);

/** The oldest Python that python/ supports, with only what that needs, and what builds it. */
export const plainPython = () =>
  path.join(programsOf('plain-python-1', 'python=3.11', ...CLIENT_PACKAGES, 'hatchling', 'pip'), 'python');

export const LATER_NODES = [22, 24];

/** The folder that holds node, npm and npx of a major version. */
export const nodeFolder = (major) => programsOf(`node-${major}`, `nodejs=${major}`);
