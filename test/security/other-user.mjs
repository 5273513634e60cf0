import { spawn, spawnSync } from 'node:child_process';
import { createInterface } from 'node:readline';
import { root } from '../servers/helpers.mjs';

/** It needs no account. */
export const OTHER = 54321;

const settings = (env) => ({ cwd: root, uid: OTHER, gid: OTHER, env: { PATH: process.env.PATH, ...env } });
const works = process.geteuid() === 0 && spawnSync(process.execPath, ['dist/errors.js'], settings()).status === 0;

export const needsRoot = { skip: !works && 'needs root, and a Node and a checkout that other users can read' };

const EVALUATOR = 'test/security/fixtures/evaluator.cjs';

/**
 * Starts a process of another user, behind the words of `prefix` if there are any. Gives a function that calls a
 * function there, with `tensorfeed` and its arguments, and settles as that does.
 */
export function processOf(t, { uid = OTHER, env, prefix = [] } = {}) {
  const [command, ...args] = [...prefix, process.execPath, EVALUATOR];
  const child = spawn(command, args, { ...settings(env), uid, gid: uid, stdio: ['pipe', 'pipe', 'inherit'] });
  t.teardown(() => void child.kill('SIGKILL'));
  const replies = createInterface(child.stdout)[Symbol.asyncIterator]();
  return async (action, ...values) => {
    child.stdin.write(`${JSON.stringify([String(action), values])}\n`);
    const { value, error } = JSON.parse((await replies.next()).value);
    if (error) throw Object.assign(new Error(error.message), error);
    return value;
  };
}
