import { writeSync } from 'node:fs';
import type { Command } from 'commander';
import { logEvent } from '../../util/notice';
import { number } from '../flags';
import { addCeilingFlags, addConfinementFlags, addGateFlags } from '../security-flags';

export function addListenerFlags(command: Command, defaultHost: string): Command {
  command
    .option('--host <host>', `the address to listen on (default: ${defaultHost})`)
    .option(
      '--insecure',
      'let in other users, and allow a host other than loopback, with no token or mutual TLS; whoever reaches the service can run code on its workers',
    )
    .option('--metrics-port <port>', 'serve /metrics, /healthz and /livez there, over plain HTTP', number)
    .option('--liveness-timeout-ms <ms>', 'how long a peer may answer no ping (default: 6000)', number);
  return addGateFlags(command);
}

export function addDispatcherFlags(command: Command): Command {
  command
    .option('--dashboard-port <port>', 'serve the status page there, or on any free port for 0', number)
    .option('--work-dir <folder>', 'keep datasets and shared jobs here, so that they outlast a restart')
    .option(
      '--reader-timeout-ms <ms>',
      'how long a reader of a shared job may be disconnected (default: 10000)',
      number,
    )
    .option('--job-timeout-ms <ms>', 'how long a shared job outlasts its last reader (default: 300000)', number)
    .option('--dataset-timeout-ms <ms>', 'how long a registered dataset may go unused (default: a week)', number);
  return addCeilingFlags(command);
}

export function addWorkerFlags(command: Command): Command {
  command
    .option('--threads <count>', 'threads for each job (default: the cores that the CPU quota allows)', number)
    .option('--device <auto|cpu|gpu>', 'where mapTensors runs', 'auto')
    .option('--gpu-memory-mb <mb>', "how much of a GPU's memory tensors may take, under WebGPU (default: 2048)", number)
    .option(
      '--shutdown-quiet-period-ms <ms>',
      'when stopping, serve on until no request has come for this long',
      number,
    )
    .option('--function-timeout-ms <ms>', 'how long a function may hold its thread (default: 600000)', number)
    .option('--function-memory-mb <mb>', 'how much memory the functions on one thread may take', number)
    .option(
      '--max-held-bytes <bytes>',
      'for elements that wait to be batched, shuffled or mixed (default: a quarter of the memory)',
      number,
    )
    .option('--object-cache-dir <folder>', 'keep what is read from object stores here, for later epochs')
    .option('--object-cache-bytes <bytes>', 'the most that this folder holds (default: 10 GB)', number);
  return addConfinementFlags(command);
}

/** Calls `stop` at the first SIGTERM or SIGINT. A second signal ends the process at once. */
export function onStopSignal(stop: () => void): void {
  const onSignal = (signal: string): void => {
    logEvent('info', 'stopping', `Stopping on ${signal}. A second signal ends the process at once`, { signal });
    process.off('SIGTERM', onSignal).off('SIGINT', onSignal);
    stop();
  };
  process.on('SIGTERM', onSignal).on('SIGINT', onSignal);
}

export function announce(server: string, target: string): void {
  writeSync(1, `tensorfeed ${server} is ready at ${target}\n`);
}
