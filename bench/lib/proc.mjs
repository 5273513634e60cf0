// What Linux knows about a process. MB means 10^6 bytes.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

const MS_PER_TICK = 10;

function statusMb(pid, field) {
  const [, kibibytes] = new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'));
  return (kibibytes * 1024) / 1e6;
}

export const residentMb = (pid) => statusMb(pid, 'VmRSS');
export const peakMb = (pid) => statusMb(pid, 'VmHWM');

/** For a reader to call. */
export const peaks = (workerPid) => ({ readerMb: peakMb(process.pid), workerMb: peakMb(workerPid) });
export const PEAK_COLUMNS = { readerMb: 'Reader peak, MB', workerMb: 'Worker peak, MB' };

export function cpuMs(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
  return (Number(fields[11]) + Number(fields[12])) * MS_PER_TICK;
}

/** All that has crossed loopback in this network namespace, with packet headers. */
export const loopbackBytes = () => Number(/\blo:\s*(\d+)/.exec(readFileSync('/proc/net/dev', 'utf8'))[1]);

/** What a process has received on its open TCP connections, by the port at their other end. */
export function receivedBytesByPort(pid) {
  const byPort = new Map();
  for (const line of execFileSync('ss', ['-HOtinp'], { encoding: 'utf8', maxBuffer: 2 ** 28 }).split('\n')) {
    if (!line.includes(`pid=${pid},`)) continue;
    const port = Number(line.split(/\s+/)[4].split(':').at(-1));
    byPort.set(port, (byPort.get(port) ?? 0) + Number(/bytes_received:(\d+)/.exec(line)?.[1] ?? 0));
  }
  return byPort;
}
