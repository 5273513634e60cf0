// TensorFlow's servers listen on every interface and run any graph that they are sent, so the benchmark moves into a
// network namespace that has only loopback.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { networkInterfaces } from 'node:os';

const MARK = 'TENSORFEED_BENCH_NAMESPACE';
const WITH_LOOPBACK = ['sh', '-c', 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', 'sh'];

export function isIsolated() {
  const addresses = Object.values(networkInterfaces()).flat();
  return MARK in process.env && addresses.every(({ internal }) => internal);
}

/** The words that run a command in a fresh namespace, if one can be made. */
export function namespaceCommand() {
  if (MARK in process.env) return undefined;
  return ['-n', '-rn']
    .map((flags) => ['unshare', flags, ...WITH_LOOPBACK])
    .find(([command, ...args]) => spawnSync(command, [...args, 'true']).status === 0);
}

/** Runs this program again inside the namespace, and gives its exit status. */
export async function rerunIsolated([command, ...args], moreArgs) {
  const child = spawn(command, [...args, ...process.argv, ...moreArgs], {
    stdio: 'inherit',
    env: { ...process.env, [MARK]: '1' },
  });
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => child.kill(signal));
  const [status] = await once(child, 'exit');
  return status ?? 1;
}
