import { toJsonString } from '@bufbuild/protobuf';
import type { Command } from 'commander';
import { FeedError, messageOf, toFeedError } from '../../errors';
import { aTarget } from '../../rpc/address';
import { isTransient, request } from '../../rpc/calls';
import { type ServiceStatus, ServiceStatusSchema } from '../../rpc/generated/tensorfeed/v1/status_pb';
import { nativeEnvironment } from '../../rpc/native-network';
import type { Environment } from '../../rpc/network';
import { dispatcherMethods, REPORT_INTERVAL_MS } from '../../rpc/protocol';
import { connectionTo, type CredentialOptions } from '../../rpc/security/credentials';
import { aDuration } from '../../util/checks';
import { sleep } from '../../util/clock';
import { keepingAlive } from '../../util/event-loop';
import { notice } from '../../util/notice';
import { Scope } from '../../util/signals';
import { printable } from '../../util/text';
import { number, optionsOf } from '../flags';
import { addCredentialFlags, withCredentials } from '../security-flags';
import { statusText } from './text';

const CHECKS = { dispatcher: aTarget, intervalMs: aDuration, timeoutMs: aDuration };
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

interface Flags extends CredentialOptions {
  dispatcher: string;
  watch?: boolean;
  json?: boolean;
  intervalMs: number;
  timeoutMs: number;
}

async function ask({ network, clock }: Environment, address: string, timeoutMs: number): Promise<ServiceStatus> {
  const deadline = new Scope();
  const cancel = clock.after(timeoutMs, () =>
    deadline.close(new FeedError('UNAVAILABLE', `it did not answer in ${timeoutMs} ms`)),
  );
  try {
    return await request(network, address, dispatcherMethods.getStatus, {}, deadline.signal);
  } catch (cause) {
    const problem = `Could not ask the dispatcher at ${address} for its status: ${messageOf(cause)}`;
    throw new FeedError(toFeedError(cause).code, problem, { cause });
  } finally {
    cancel();
  }
}

async function showStatus({ dispatcher, watch, json, intervalMs, timeoutMs, token, tls }: Flags): Promise<void> {
  const { address, credentials } = connectionTo(aTarget(dispatcher, '--dispatcher'), { token, tls });
  const env = nativeEnvironment(undefined, credentials);
  // As when the output goes to `head`.
  process.stdout.on('error', () => process.exit(0));
  const show = async (): Promise<void> => {
    const status = await ask(env, address, timeoutMs);
    const between = process.stdout.isTTY ? CLEAR_SCREEN : '\n';
    const text = json
      ? `${printable(toJsonString(ServiceStatusSchema, status, { alwaysEmitImplicit: true }))}\n`
      : (watch ? between : '') + statusText(address, status);
    await new Promise((resolve) => process.stdout.write(text, resolve));
  };
  if (!watch) return show();
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
  for (let lastProblem = ''; ;) {
    try {
      await show();
      lastProblem = '';
    } catch (error) {
      if (!isTransient(error)) throw error;
      if (messageOf(error) !== lastProblem) notice(`${(lastProblem = messageOf(error))}. Trying again`);
    }
    await sleep(env.clock, intervalMs);
  }
}

export function addStatusCommand(program: Command): void {
  const command = program
    .command('status')
    .description("show a service's workers and jobs, and whether more workers would help")
    .requiredOption('--dispatcher <host:port>', "the dispatcher's address")
    .option('--watch', 'keep showing it, until interrupted')
    .option('--json', 'print one line of JSON')
    .option('--interval-ms <ms>', 'with --watch, how often to ask', number, REPORT_INTERVAL_MS)
    .option('--timeout-ms <ms>', 'how long to wait for an answer', number, 10_000);
  addCredentialFlags(command).action((flags: Flags) =>
    keepingAlive(showStatus(optionsOf(command, CHECKS, () => withCredentials(flags)))),
  );
}
