import { FeedError, messageOf, toFeedError } from '../errors';
import { request } from '../rpc/calls';
import { nativeEnvironment } from '../rpc/native-network';
import { dispatcherMethods } from '../rpc/protocol';
import { type Credentials, credentialsOf } from '../rpc/security/credentials';
import { ThreadedServer } from '../rpc/threaded-server';
import { keepingAlive } from '../util/event-loop';
import { checkDispatcherOptions, type DispatcherOptions } from './options';

/** The workers that are connected to a dispatcher. */
export async function listWorkers(
  address: string,
  credentials: Credentials = credentialsOf(),
): Promise<{ address: string }[]> {
  const { network } = nativeEnvironment(undefined, credentials);
  try {
    return (await keepingAlive(request(network, address, dispatcherMethods.listWorkers, {}))).workers;
  } catch (cause) {
    throw new FeedError(
      toFeedError(cause).code,
      `Could not ask the dispatcher at ${address} for its workers: ${messageOf(cause)}`,
      { cause },
    );
  }
}

/** Keeps a service's datasets, jobs and list of workers. No element passes through it. */
export class DispatchServer extends ThreadedServer {
  constructor(options?: DispatcherOptions) {
    super({ role: 'dispatcher', options: checkDispatcherOptions(options) });
  }

  static async start(options?: DispatcherOptions): Promise<DispatchServer> {
    const server = new DispatchServer(options);
    await server.start();
    return server;
  }

  /** How many workers are connected. */
  async numWorkers(): Promise<number> {
    return (await listWorkers(this.localAddress, this.localCredentials)).length;
  }
}
