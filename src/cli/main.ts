#!/usr/bin/env node
import { readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { checkDispatcherOptions, DISPATCHER_CHECKS } from '../dispatcher/options';
import { runServer } from '../entry/run-server';
import { messageOf } from '../errors';
import { anAddress } from '../rpc/address';
import type { ServerOrder } from '../rpc/threaded-server';
import type { Check } from '../util/checks';
import { notice } from '../util/notice';
import { checkWorkerOptions, WORKER_CHECKS } from '../worker/options';

const EXIT_FAILURE = 1;
const EXIT_USAGE = 2;

function number(text: string): number {
  const value = Number(text);
  if (text.trim() === '' || Number.isNaN(value)) throw new InvalidArgumentError('Expected a number.');
  return value;
}

function fail(message: string, status = EXIT_FAILURE): never {
  notice(message);
  process.exit(status);
}

/** Gives what `toOptions` makes of a command's flags. An error names the flag, not the option behind it. */
function optionsOf<T>(command: Command, checks: Partial<Record<string, Check<unknown>>>, toOptions: () => T): T {
  try {
    for (const flag of command.options) {
      const value: unknown = command.getOptionValue(flag.attributeName());
      if (value !== undefined) checks[flag.attributeName()]?.(value, `--${flag.name()}`);
    }
    return toOptions();
  } catch (error) {
    return fail(messageOf(error), EXIT_USAGE);
  }
}

/** Serves until SIGTERM or SIGINT, and then drains. A second signal ends the process at once. */
async function serve(order: ServerOrder): Promise<void> {
  const stop = new AbortController();
  const onSignal = (): void => {
    process.off('SIGTERM', onSignal).off('SIGINT', onSignal);
    stop.abort();
  };
  process.on('SIGTERM', onSignal).on('SIGINT', onSignal);
  await runServer(order, stop.signal, (report) => {
    if ('error' in report) fail(report.error.message);
    writeSync(1, `tensorfeed ${order.role} is ready at grpc://${report.address}\n`);
  });
  process.exit(0);
}

const { version } = JSON.parse(readFileSync(join(__dirname, '../../package.json'), 'utf8')) as { version: string };
const program = new Command('tensorfeed')
  .description('Runs the servers of a tensorfeed service')
  .version(version)
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT_USAGE))
  .showHelpAfterError('(add --help for the options)');

function serverCommand(name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .option('--port <port>', 'the port to listen on (default: any free one)', number)
    .option('--host <host>', 'the address to listen on (default: 127.0.0.1)')
    .option('--insecure', 'allow a host other than loopback; whoever reaches the service can run code on its workers')
    .option('--advertise <host:port>', 'the address by which others reach this server')
    .option('--liveness-timeout-ms <ms>', 'how long a peer may answer no ping (default: 6000)', number);
}

serverCommand('dispatcher', 'keep the datasets, the jobs and the list of workers')
  .option('--work-dir <folder>', 'keep datasets and shared jobs here, so that they outlast a restart')
  .option('--reader-timeout-ms <ms>', 'how long a reader of a shared job may be disconnected (default: 10000)', number)
  .option('--job-timeout-ms <ms>', 'how long a shared job outlasts its last reader (default: 300000)', number)
  .option('--dataset-timeout-ms <ms>', 'how long a registered dataset may go unused (default: a week)', number)
  .action((flags: object, command: Command) =>
    serve({ role: 'dispatcher', options: optionsOf(command, DISPATCHER_CHECKS, () => checkDispatcherOptions(flags)) }),
  );

serverCommand('worker', 'run pipelines for the readers of a service')
  .requiredOption('--dispatcher <host:port>', "the dispatcher's address")
  .option('--threads <count>', 'threads for each job (default: the cores that the CPU quota allows)', number)
  .option('--shutdown-quiet-period-ms <ms>', 'when stopping, serve on until no request has come for this long', number)
  .option('--function-timeout-ms <ms>', 'how long a function may hold its thread (default: 600000)', number)
  .option('--function-memory-mb <mb>', 'how much memory the functions on one thread may take', number)
  .option('--connect-timeout-ms <ms>', 'how long to wait for the dispatcher at the start (default: for ever)', number)
  .action(({ dispatcher, ...rest }: { dispatcher: string }, command: Command) => {
    const options = optionsOf(command, { ...WORKER_CHECKS, dispatcher: anAddress }, () =>
      checkWorkerOptions({ connectTimeoutMs: Infinity, ...rest, dispatcherAddress: dispatcher }),
    );
    return serve({ role: 'worker', options });
  });

program.parseAsync().catch((error: unknown) => fail(messageOf(error)));
