import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { pickUnusedPort } from 'tensorfeed/testing';
import { launch, temporaryFolder, until } from '../servers/helpers.mjs';

const LOOPBACK = '127.0.0.1';

/** Fills a folder as the kubelet would fill a container's mounts. */
function mountVolumes(root, workload, objects) {
  const { containers, volumes } = workload.spec.template.spec;
  for (const { name, mountPath } of containers[0].volumeMounts) {
    const { secret, persistentVolumeClaim: claim } = volumes.find((volume) => volume.name === name);
    if (claim && !objects[`PersistentVolumeClaim/${claim.claimName}`]) throw new Error(`No claim ${claim.claimName}`);
    mkdirSync(path.join(root, mountPath), { recursive: true });
    const files = secret ? objects[`Secret/${secret.secretName}`].data : {};
    for (const [file, content] of Object.entries(files))
      writeFileSync(path.join(root, mountPath, file), content, 'base64');
  }
}

/**
 * Runs a workload's container as a process, with its arguments and variables and no others. Hosts become loopback,
 * ports free ones, and mounts folders. `services` gives the address for each `name:port` of a Service.
 */
export async function startPod(t, workload, objects, services = {}) {
  const [container] = workload.spec.template.spec.containers;
  const root = temporaryFolder();
  mountVolumes(root, workload, objects);
  const ports = {};
  for (const { name, containerPort } of container.ports) ports[name] = ports[containerPort] = await pickUnusedPort();

  const env = {};
  const adapt = (text) => {
    const value = text.replace(/\$\((\w+)\)/g, (reference, name) => env[name] ?? reference);
    if (value.startsWith('/')) {
      if (container.volumeMounts.some(({ mountPath }) => `${value}/`.startsWith(`${mountPath}/`))) return root + value;
      throw new Error(`${value} is in no volume`);
    }
    if (value === '0.0.0.0') return LOOPBACK;
    const [, host = '', port] = /^(.*:)?(\d+)$/.exec(value) ?? [];
    if (port === undefined || value in services) return services[value] ?? value;
    if (port in ports && ['', `${LOOPBACK}:`].includes(host)) return `${host}${ports[port]}`;
    throw new Error(`${value} is neither a Service nor a port of this container`);
  };
  for (const { name, value, valueFrom } of container.env)
    env[name] = valueFrom?.fieldRef.fieldPath === 'status.podIP' ? LOOPBACK : adapt(value);

  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const pod = launch(
    t,
    ['-i', ...variables, process.execPath, 'dist/cli/main.js', ...container.args.map(adapt)],
    'env',
  );
  const get = ({ port, path }) => fetch(`http://${LOOPBACK}:${ports[port]}${path}`).catch(() => undefined);
  return {
    ...pod,
    root,
    get,
    addressOf: (port) => `${LOOPBACK}:${ports[port]}`,
    passes: (probe) =>
      until(`${container.name} passes its ${probe}`, async () => {
        if (pod.child.exitCode !== null) throw new Error(`${container.name} ended: ${(await pod.ended).stderr}`);
        return (await get(container[probe].httpGet))?.ok;
      }),
  };
}
