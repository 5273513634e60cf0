import type { Command } from 'commander';
import { checkDispatcherOptions, DISPATCHER_CHECKS } from '../../dispatcher/options';
import { runServer } from '../../entry/run-server';
import { aTarget } from '../../rpc/address';
import { targetOf } from '../../rpc/security/credentials';
import type { ServerOrder } from '../../rpc/threaded-server';
import { checkWorkerOptions, WORKER_CHECKS } from '../../worker/options';
import { fail, number, optionsOf } from '../flags';
import { withCredentials } from '../security-flags';
import { addServeCommand } from './serve';
import { addDispatcherFlags, addListenerFlags, addWorkerFlags, announce, onStopSignal } from './server-flags';

/** Serves until SIGTERM or SIGINT, and then drains. */
async function serve(order: ServerOrder): Promise<void> {
  const stop = new AbortController();
  onStopSignal(() => stop.abort());
  await runServer(order, stop.signal, (report) => {
    if ('error' in report) fail(report.error.message);
    announce(order.role, targetOf(report.address, order.options));
  });
  process.exit(0);
}

function serverCommand(program: Command, name: string, description: string): Command {
  const command = program
    .command(name)
    .description(description)
    .option('--port <port>', 'the port to listen on (default: any free one)', number)
    .option('--advertise <host:port>', 'the address by which others reach this server');
  return addListenerFlags(command, '127.0.0.1');
}

export function addServerCommands(program: Command): void {
  addDispatcherFlags(
    serverCommand(program, 'dispatcher', 'keep the datasets, the jobs and the list of workers'),
  ).action((flags: object, command: Command) =>
    serve({
      role: 'dispatcher',
      options: optionsOf(command, DISPATCHER_CHECKS, () => checkDispatcherOptions(withCredentials(flags))),
    }),
  );

  addWorkerFlags(serverCommand(program, 'worker', 'run pipelines for the readers of a service'))
    .requiredOption('--dispatcher <host:port>', "the dispatcher's address")
    .option('--connect-timeout-ms <ms>', 'how long to wait for the dispatcher at the start (default: for ever)', number)
    .action(({ dispatcher, ...rest }: { dispatcher: string }, command: Command) => {
      const options = optionsOf(command, { ...WORKER_CHECKS, dispatcher: aTarget }, () =>
        checkWorkerOptions({ connectTimeoutMs: Infinity, ...withCredentials(rest), dispatcherAddress: dispatcher }),
      );
      return serve({ role: 'worker', options });
    });

  addServeCommand(program);
}
