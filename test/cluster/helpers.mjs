import { chmodSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { ClusterDef, ClusterSpec } from 'tensorfeed/cluster';
import { NO_CLOUD } from '../../scripts/test/no-cloud.mjs';
import { launch, temporaryFolder } from '../servers/helpers.mjs';

// Whoever runs a file, and on whatever machine: it finds no real cluster, credentials, proxy or metadata server.
const OUTSIDE =
  /^(TF_CONFIG|TPU_|KUBE|SLURMD?_|GOOGLE_|GCLOUD_|POD_NAME|TENSORFEED_SLURM_|TELEPRESENCE_|(https?|all)_proxy)/i;
for (const name of Object.keys(process.env)) if (OUTSIDE.test(name)) delete process.env[name];
const home = temporaryFolder();
Object.assign(process.env, NO_CLOUD, {
  CLOUDSDK_CONFIG: home,
  KUBECONFIG: path.join(home, 'no-kubeconfig'),
  CUDA_VISIBLE_DEVICES: '',
  TF_CPP_MIN_LOG_LEVEL: '2',
});

function assignEnv(variables) {
  for (const [name, value] of Object.entries(variables)) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = typeof value === 'object' ? JSON.stringify(value) : value;
  }
}

/** Sets variables until the test ends. Undefined removes one, and an object becomes JSON. */
export function setEnv(t, variables) {
  const before = Object.fromEntries(Object.keys(variables).map((name) => [name, process.env[name]]));
  t.teardown(() => assignEnv(before));
  assignEnv(variables);
}

/** Why a test must be skipped, if what it needs is not `found`. Under CI it fails instead. */
export function skipWithout(found, what, purpose) {
  if (found) return false;
  const reason = `needs ${what}: run npm run setup -- ${purpose}`;
  if (process.env.CI) throw new Error(reason);
  return reason;
}

/** Compares a spec with a plain object: itself, a copy, and after each round trip. */
export function sameSpec(t, spec, dict) {
  const forms = {
    itself: spec,
    copy: new ClusterSpec(spec),
    ClusterDef: new ClusterSpec(spec.asClusterDef()),
    bytes: new ClusterSpec(ClusterDef.fromBytes(spec.asClusterDef().toBytes())),
    text: new ClusterSpec(ClusterDef.fromText(spec.asClusterDef().toText())),
    object: new ClusterSpec(spec.asDict()),
    JSON: new ClusterSpec(JSON.parse(JSON.stringify(spec))),
  };
  for (const [name, form] of Object.entries(forms))
    t.strictSame([form.asDict(), form.equals(spec)], [dict, true], name);
}

/** What `t.throws` and `t.rejects` compare a FeedError with. A message that is a string must be part of it. */
export const fault = (code, message) => ({ name: 'FeedError', code, message });

/**
 * An HTTP server on loopback. `answer(request)` gives `{ status, body, headers }`, or undefined to never answer. Each
 * request is logged, with a promise that resolves when its connection has no more use for it.
 */
export async function fakeHttp(t, answer) {
  const fake = { requests: [], answer };
  const server = createServer(async (incoming, response) => {
    const { pathname, searchParams } = new URL(incoming.url, 'http://fake');
    const { method, headers } = incoming;
    const closed = new Promise((resolve) => response.on('close', resolve));
    const request = { method, headers, path: pathname, query: Object.fromEntries(searchParams), closed };
    fake.requests.push(request);
    const reply = fake.answer(Object.assign(request, { body: await text(incoming) }));
    if (!reply) return;
    const { status = 200, body = '' } = reply;
    const type = typeof body === 'string' ? 'text/plain' : 'application/json';
    response.writeHead(status, { 'content-type': type, ...reply.headers });
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  t.teardown(() => server.close().closeAllConnections());
  fake.host = `127.0.0.1:${server.address().port}`;
  fake.url = `http://${fake.host}`;
  return fake;
}

/** Puts a program named nvidia-smi first on the PATH, with this shell code. */
export function fakeNvidiaSmi(t, code) {
  const file = path.join(temporaryFolder(), 'nvidia-smi');
  writeFileSync(file, `#!/bin/sh\n${code}\n`);
  chmodSync(file, 0o755);
  setEnv(t, { PATH: `${path.dirname(file)}:${process.env.PATH}`, CUDA_VISIBLE_DEVICES: undefined });
}

export const TWO_GPUS = 'echo "GPU-aaaa, 1000, Card A"; echo "GPU-bbbb, 2000, Card B"';

/** Starts a Node program with these variables beside this process's. */
export function launchWith(t, variables, ...args) {
  const settings = Object.entries(variables).map(
    ([name, value]) => `${name}=${typeof value === 'object' ? JSON.stringify(value) : value}`,
  );
  return launch(t, [...settings, process.execPath, ...args.map(String)], 'env');
}

export const serve = (t, variables, ...flags) => launchWith(t, variables, 'dist/cli/main.js', 'serve', ...flags);
