import { spawnSync } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import path from 'node:path';
import { inRoot, root } from './paths.mjs';

/** A failure whose message tells the user all there is to know, so that no stack is printed. */
export class StepError extends Error {}

/** Progress goes to stderr, which leaves stdout to the command that the user asked for. */
export function note(message) {
  console.error(`tensorfeed: ${message}`);
}

/** Runs a command in the project's root. With `quiet`, its output is shown only if it fails, and is returned. */
export function run(command, args, { cwd = root, env = {}, quiet = false } = {}) {
  const result = spawnSync(command, args, {
    cwd,
    env: { ...process.env, PATH: `${inRoot('node_modules/.bin')}${path.delimiter}${process.env.PATH}`, ...env },
    stdio: quiet ? ['ignore', 'pipe', 'pipe'] : ['ignore', 2, 2],
    encoding: 'utf8',
    maxBuffer: Infinity,
  });
  if (result.status === 0) return result.stdout;
  const printed = quiet ? `\n${result.stdout ?? ''}${result.stderr ?? ''}`.trimEnd() : '';
  const reason = result.error?.message ?? result.signal ?? `exit status ${result.status}`;
  throw new StepError(`\`${[command, ...args].join(' ')}\` failed (${reason})${printed}`);
}

/** What a command prints. */
export const output = (command, args, options) => run(command, args, { ...options, quiet: true });

export function isOnPath(command) {
  return (process.env.PATH ?? '').split(path.delimiter).some((dir) => {
    try {
      accessSync(path.join(dir, command), constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
}

/** The entries of a table that the command line names, or all but those after `--except`, or else all. */
export function chosen(table, what) {
  const [known, words] = [Object.keys(table), process.argv.slice(2)];
  const excepts = words.length === 0 || words[0] === '--except';
  const named = words.slice(Number(excepts));
  const unknown = named.find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new StepError(`expected one of ${known.join(', ')} for ${what}, received ${unknown}`);
  return (excepts ? known.filter((name) => !named.includes(name)) : named).map((name) => [name, table[name]]);
}

/** Runs the body of a script, and turns a StepError into a message and an exit status. */
export async function main(body) {
  try {
    await body();
  } catch (error) {
    if (!(error instanceof StepError)) throw error;
    note(error.message);
    process.exitCode = 1;
  }
}
