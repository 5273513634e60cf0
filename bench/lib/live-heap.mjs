// What processes keep, as against their peaks, which count garbage too. MB means 10^6 bytes.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { ownLiveBytes } from './own-heap.cjs';

const PROBE = fileURLToPath(new URL('heap-probe.cjs', import.meta.url));

/** The servers that `start` starts can be asked, and answer in `folder`. */
export async function withHeapProbes(folder, start) {
  const { env } = process;
  const NODE_OPTIONS = `${env.NODE_OPTIONS ?? ''} --require ${JSON.stringify(PROBE)}`;
  process.env = { ...env, NODE_OPTIONS, BENCH_HEAP_FOLDER: folder };
  try {
    return await start();
  } finally {
    process.env = env;
  }
}

/** The sum over this thread, and every thread of some servers. */
export async function liveHeapMb(folder, pids) {
  let bytes = ownLiveBytes();
  for (const pid of pids) {
    const file = join(folder, String(pid));
    process.kill(pid, 'SIGUSR2');
    while (!existsSync(file)) await setTimeout(10);
    bytes += Number(readFileSync(file, 'utf8'));
  }
  return bytes / 1e6;
}
