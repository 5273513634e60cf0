// Two hosts and a link with a delay. Each host is a network namespace of its own, from which nothing else can be reached.
import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import path from 'node:path';
import { inRoot } from '../../scripts/lib/paths.mjs';

const PROGRAM = inRoot('.build/bench/delay-line');
const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };

export const withoutLinks = () =>
  spawnSync('unshare', ['--net', 'sh', '-c', 'ip tuntap add mode tun && nsenter --version && c++ --version'], { env })
    .status !== 0 && 'it needs iproute2, a C++ compiler, /dev/net/tun, and the right to make network namespaces';

export function buildDelayLine() {
  mkdirSync(path.dirname(PROGRAM), { recursive: true });
  execFileSync('c++', ['-std=c++17', '-O2', '-o', PROGRAM, inRoot('bench/lib/delay-line.cc')]);
}

/** Starts a program that says when it is ready, and that lasts until its input ends. */
async function start(trial, command, args) {
  const child = trial.spawn(command, args, 'pipe');
  const failed = once(child, 'exit').then(() => new Error(`${command} ended before it was ready`));
  const outcome = await Promise.race([once(child.stdout, 'data'), failed]);
  if (outcome instanceof Error) throw outcome;
  return child.pid;
}

/** Gives both hosts, each with its `address`, and a `role()` like the trial's. Every packet takes `delayMs`. */
export async function link(trial, delayMs) {
  const pids = await Promise.all([0, 1].map(() => start(trial, 'unshare', ['--net', 'sh', '-c', 'echo && exec cat'])));
  const files = pids.map((pid) => `/proc/${pid}/ns/net`);
  await start(trial, PROGRAM, [String(1000 * delayMs), ...files]);
  return files.map((file, at) => {
    const [address, enter] = [`192.0.2.${at + 1}`, `--net=${file}`];
    const setUp = ['link set lo up', `address add ${address}/24 dev line`, 'link set line txqueuelen 10000 up'];
    execFileSync('nsenter', [enter, 'ip', '-batch', '-'], { input: setUp.join('\n'), env });
    const through = { execPath: 'nsenter', execArgv: [enter, process.execPath] };
    return { address, role: (module, name, args) => trial.role(module, name, args, through) };
  });
}
