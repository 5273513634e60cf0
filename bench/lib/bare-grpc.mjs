import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { unlessFresh } from '../../scripts/lib/stamp.mjs';
import { together } from './timing.mjs';

const [SOURCE, PROGRAM] = [inRoot('bench/lib/bare-grpc.cc'), inRoot('.build/bench/bare-grpc')];

export function buildBareGrpc() {
  mkdirSync(path.dirname(PROGRAM), { recursive: true });
  unlessFresh({ stamp: `${PROGRAM}.stamp`, files: [SOURCE] }, () => {
    const flags = execFileSync('pkg-config', ['--cflags', '--libs', 'grpc++'], { encoding: 'utf8' });
    execFileSync('c++', ['-std=c++17', '-O2', '-o', PROGRAM, SOURCE, ...flags.trim().split(/\s+/)]);
  });
}

async function numberFrom(trial, ...args) {
  for await (const line of createInterface({ input: trial.spawn(PROGRAM, args.map(String)).stdout }))
    return Number(line);
  throw new Error('bare-grpc ended without a result');
}

/** Measures `streams` connections at once. */
export async function overBareGrpc(trial, { streams = 1, megabytes, seconds }) {
  const ports = await Promise.all(Array.from({ length: streams }, () => numberFrom(trial, megabytes)));
  const rates = await Promise.all(ports.map((port) => numberFrom(trial, megabytes, port, seconds)));
  return together(rates.map((rate) => ({ rate, mbPerS: rate * megabytes })));
}
