import { execFile, execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { promisify } from 'node:util';
import { startFaultProxy } from '../support/fault-proxy.mjs';
import { S3_ENV, startS3 } from '../support/s3.mjs';
import { range } from '../support/service.mjs';

/** Starts S3 behind a proxy, and points this process and its children there. */
export async function useS3(t) {
  const s3 = await startS3();
  const proxy = await startFaultProxy(s3.endpoint);
  t.teardown(() => Promise.all([s3.stop(), proxy.stop()]));
  Object.assign(process.env, S3_ENV, { AWS_ENDPOINT_URL: proxy.endpoint });
  return { s3, proxy };
}

/** The contents of the files under a folder, by the URLs that they are to have under a prefix. */
export function contentsOf(folder, prefix) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map(({ parentPath, name }) => join(parentPath, name));
  return Object.fromEntries(paths.map((path) => [`${prefix}/${relative(folder, path)}`, readFileSync(path)]));
}

export const linesOf = (stop, start = 0, pad = 0) =>
  range(stop, start)
    .map((id) => `{"id":${id},"pad":"${'x'.repeat(pad)}"}\n`)
    .join('');

export function writeTar(write, name, ids) {
  const members = ids.flatMap((id) => [
    write(String(id), `members/${id}.cls`),
    write(Buffer.alloc(20_000 + id, id), `members/${id}.bin`),
  ]);
  const folder = join(write.folder, 'members');
  return write(
    execFileSync('tar', ['-cf', '-', '-C', folder, ...members.map((path) => relative(folder, path))], {
      maxBuffer: Infinity,
    }),
    name,
  );
}

/** Runs a program with `Dataset` in a new process, whose stores see these variables. */
export async function inProcess(env, body) {
  const code = `const { Dataset } = require('tensorfeed'); (async () => { ${body} })().catch((e) => console.log(e.code, e.message));`;
  const { stdout, stderr } = await promisify(execFile)(process.execPath, ['-e', code], {
    env: { ...process.env, ...env },
  });
  return stdout + stderr;
}
