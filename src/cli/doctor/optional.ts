import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { messageOf } from '../../errors';
import { useDevice } from '../../tfjs/device';
import { GPU_PACKAGE, locate, NODE_PACKAGE, PLAIN_PACKAGE, WASM_PACKAGE, WEBGPU_PACKAGES } from '../../tfjs/packages';
import { describeAdapter } from '../../tfjs/webgpu/adapter';
import { detectAdapter, DRIVER_ADVICE, missingWebGpuPackages } from '../../tfjs/webgpu/detect';
import { useWorkerDevice } from '../../tfjs/worker-device';
import { ownManifest } from '../manifest';
import { type Finding, probe } from './finding';

const RESOLVER_LIBRARIES = {
  '@kubernetes/client-node': 'the Kubernetes resolver',
  'google-auth-library': 'the GCE and TPU resolvers',
};

const RUNTIMES: Partial<Record<string, string>> = {
  gpu: 'the GPU, with libtensorflow',
  tensorflow: 'the CPU, with libtensorflow',
  wasm: "the CPU, with tfjs's wasm backend",
  cpu: "the CPU, with tfjs's slow JavaScript backend",
};

/** npm 12 runs no install script that the project has not allowed. */
const allowCommand = (name: string): string => `npm pkg set --json "allowScripts[${name}]=true"`;

function installCommand(...names: string[]): string {
  const install = `npm install ${names.map((name) => `"${name}@${ownManifest().peerDependencies[name]}"`).join(' ')}`;
  return names.includes(NODE_PACKAGE) ? `${allowCommand(NODE_PACKAGE)} && ${install}` : install;
}

/** Not every package exports its package.json. */
function versionAbove(path: string, name: string): string {
  const file = join(path, 'package.json');
  const found = existsSync(file) ? (JSON.parse(readFileSync(file, 'utf8')) as Record<string, string>) : {};
  if (found.name === name) return found.version;
  return dirname(path) === path ? 'an unknown version' : versionAbove(dirname(path), name);
}

async function whyNoGpu(): Promise<string | undefined> {
  return useDevice('gpu').then(() => undefined, messageOf);
}

async function tfjsPackageFinding(subject: string, path: string): Promise<Finding> {
  const version = versionAbove(path, subject);
  if (subject !== GPU_PACKAGE && subject !== NODE_PACKAGE) return { subject, verdict: 'ok', detail: version };
  const report = await probe('load', path);
  if ('failure' in report) {
    const fix = `Let its install script download libtensorflow: ${allowCommand(subject)} && npm rebuild ${subject}. Without internet, see docs/install.md`;
    return { subject, verdict: 'warning', detail: `${version}, and does not load: ${report.failure}`, fix };
  }
  const fix = subject === GPU_PACKAGE ? await whyNoGpu() : undefined;
  return { subject, verdict: fix ? 'warning' : 'ok', detail: version, fix };
}

async function webGpuFinding(): Promise<Finding> {
  const subject = 'WebGPU';
  const missing = missingWebGpuPackages();
  if (missing.length > 0) {
    const fix = `For mapTensors() on a GPU: ${installCommand(...missing)}`;
    return { subject, verdict: 'absent', detail: 'not installed', fix };
  }
  const found = await detectAdapter();
  if ('obstacle' in found) return { subject, verdict: 'absent', detail: found.obstacle, fix: DRIVER_ADVICE };
  const detail = describeAdapter(found.adapter) + (found.adapter.software ? ', which only --device gpu takes' : '');
  return { subject, verdict: 'ok', detail };
}

async function runtimeFinding(installed: boolean): Promise<Finding> {
  const subject = 'Tensors run on';
  if (!installed) {
    const fix = `For toTfjs() and mapTensors(): ${installCommand(NODE_PACKAGE)}`;
    return { subject, verdict: 'absent', detail: 'nothing, as tfjs is not installed. All else works without it', fix };
  }
  // It throws where the core does not load, which has a finding of its own.
  const worker = WEBGPU_PACKAGES.every(locate) ? await useWorkerDevice().catch(() => undefined) : undefined;
  if (worker?.adapter !== undefined) return { subject, verdict: 'ok', detail: worker.description };
  const report = await probe('backend');
  if ('failure' in report) {
    const fix = 'Mend the tfjs packages above, or uninstall them';
    return { subject, verdict: 'warning', detail: `nothing: ${report.failure}`, fix };
  }
  const detail = RUNTIMES[report.result] ?? `tfjs's ${report.result} backend`;
  if (report.result === 'gpu' || report.result === 'tensorflow') return { subject, verdict: 'ok', detail };
  const fix = locate(NODE_PACKAGE) ? `For speed, mend ${NODE_PACKAGE}` : `For speed: ${installCommand(NODE_PACKAGE)}`;
  return { subject, verdict: 'warning', detail, fix };
}

function libraryFinding([subject, user]: [string, string]): Finding {
  const path = locate(subject);
  if (path !== undefined) return { subject, verdict: 'ok', detail: versionAbove(path, subject) };
  return { subject, verdict: 'absent', detail: 'not installed', fix: `For ${user}: ${installCommand(subject)}` };
}

/** The packages that only some features need. */
export async function optionalFindings(): Promise<Finding[]> {
  const packages = [GPU_PACKAGE, NODE_PACKAGE, PLAIN_PACKAGE, WASM_PACKAGE].flatMap((name) => {
    const path = locate(name);
    return path === undefined ? [] : [tfjsPackageFinding(name, path)];
  });
  const tfjs = await Promise.all([...packages, webGpuFinding(), runtimeFinding(packages.length > 0)]);
  return [...tfjs, ...Object.entries(RESOLVER_LIBRARIES).map(libraryFinding)];
}
