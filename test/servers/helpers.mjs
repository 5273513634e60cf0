import { spawn } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { DispatchServer, WorkerServer } from 'tensorfeed';

export const MODES = ['distributed_epoch', 'parallel_epochs'];
export const root = fileURLToPath(new URL('../..', import.meta.url));
export const fixture = (name) => path.join(root, 'test/servers/fixtures', name);
export { range as upTo } from '../support/service.mjs';

/** Only turns a hang into a failure that says what was awaited. */
const PATIENCE_MS = 60_000;

/** Polls until `condition` gives something truthy, and gives that. */
export async function until(what, condition) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await setTimeout(10)) {
    const result = await condition();
    if (result) return result;
  }
  throw new Error(`Gave up waiting until ${what}`);
}

export const failureOf = (promise) =>
  promise.then(
    () => undefined,
    (error) => error,
  );

const folders = [];
process.on('exit', () => folders.forEach((folder) => rmSync(folder, { recursive: true, force: true })));

export function temporaryFolder() {
  folders.push(mkdtempSync(path.join(tmpdir(), 'tensorfeed-test-')));
  return folders.at(-1);
}

/** The bytes of every file under a folder, by relative path. */
export function filesIn(folder) {
  const names = readdirSync(folder, { recursive: true }).filter((name) => statSync(path.join(folder, name)).isFile());
  return Object.fromEntries(names.sort().map((name) => [name, readFileSync(path.join(folder, name))]));
}

/** A dispatcher and one worker in this process, which stop with the test. */
export async function startService(t, dispatcherOptions, workerOptions) {
  const dispatcher = await DispatchServer.start(dispatcherOptions);
  t.teardown(() => dispatcher.stop());
  const worker = await WorkerServer.start({ dispatcherAddress: dispatcher.address, threads: 1, ...workerOptions });
  t.teardown(() => worker.stop());
  return { dispatcher, worker, service: dispatcher.target };
}

/** Starts a program. `ended` resolves once it, and every process that shares its output, has gone. */
export function launch(t, args, command = process.execPath) {
  const child = spawn(command, args, { cwd: root, timeout: PATIENCE_MS, killSignal: 'SIGKILL' });
  t.teardown(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  const ended = new Promise((resolve) =>
    child.on('close', (status, signal) => resolve({ status: signal ?? status, ...output })),
  );
  const prints = (pattern, name = 'stdout') =>
    until(`${args.join(' ')} prints ${pattern}`, () => pattern.exec(output[name]));
  return { child, ended, prints };
}

export const run = (t, args) => launch(t, args).ended;

/** A zombie counts as gone: in a container, nothing may reap an orphan. */
export function isRunning(pid) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** The server processes of one role that a process has started. */
export function childrenOf(parent, role) {
  return readdirSync('/proc')
    .filter((name) => {
      try {
        const [, ppid] = /\) \S (\d+)/.exec(readFileSync(`/proc/${name}/stat`, 'utf8'));
        return Number(ppid) === parent && readFileSync(`/proc/${name}/cmdline`, 'utf8').endsWith(`\0${role}\0`);
      } catch {
        return false;
      }
    })
    .map(Number)
    .filter(Number.isInteger);
}

/** Uniform in [0, 1), the same for a seed. */
export function seededRandom(seed) {
  let state = seed;
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}
