import { snapshot } from '../../element/snapshot';
import type { Element, ElementOf } from '../../element/types';
import { FeedError, hasCode } from '../../errors';
import type { ModuleExport } from '../../graph/module-export';
import { capturingOnce, userFunction } from '../../graph/user-function';
import { aTarget } from '../../rpc/address';
import { isTransient, openStream, request } from '../../rpc/calls';
import { nativeEnvironment } from '../../rpc/native-network';
import {
  connectionTo,
  CREDENTIAL_CHECKS,
  type CredentialOptions,
  type Credentials,
  newToken,
  targetOf,
} from '../../rpc/security/credentials';
import { briefly, keepTrying, type RetryPolicy } from '../../rpc/wait-monitor';
import { aDuration, aFunction, aSignal, checkOptions } from '../../util/checks';
import { backoffMs, systemClock } from '../../util/clock';
import { fromErrorData } from '../../util/error-data';
import { keepingAlive } from '../../util/event-loop';
import { onAbort, Scope, throwIfCancelled } from '../../util/signals';
import { BackgroundTask } from './background';
import type { Device } from './devices';
import { type RunReply, type RunRequest, type RunSettings, SETTINGS_CHECKS, taskMethods } from './protocol';

export interface SessionOptions extends Partial<RunSettings>, CredentialOptions {
  /** A task's `host:port`, with or without `grpc://` or `grpcs://`. Default: '', a task on this machine that needs no stopping. */
  target?: string;
  /** How long one call may take in all. Default: for ever, with notices. */
  timeoutMs?: number;
  /** How long to wait for an absent task. Default: 120,000. */
  connectTimeoutMs?: number;
  /** A task that answers no ping for this long is taken for dead. Default: 6000. */
  livenessTimeoutMs?: number;
  /** Aborting it closes the session. */
  signal?: AbortSignal;
  /** Takes the notices of long waits. Default: they go to standard error. */
  onNotice?: (message: string) => void;
}

/* eslint-disable @typescript-eslint/no-explicit-any -- tfjs is optional, so its types cannot be named here. */
/** The last argument of a session's function. */
export interface SessionContext {
  tf: any;
  /** The name of the device that the function runs on. */
  device: string;
}
type SessionFunction<Inputs extends unknown[], Result> = (
  ...args: [...{ [K in keyof Inputs]: any }, SessionContext]
) => Result;
/* eslint-enable @typescript-eslint/no-explicit-any */

type ResultOf<T> = unknown extends T ? Element : ElementOf<Awaited<T>>;

const SESSION_CHECKS = {
  target: (value: unknown, subject: string) => (value === '' ? value : aTarget(value, subject)),
  ...SETTINGS_CHECKS,
  ...CREDENTIAL_CHECKS,
  timeoutMs: aDuration,
  connectTimeoutMs: aDuration,
  livenessTimeoutMs: aDuration,
  signal: aSignal,
  onNotice: aFunction,
};

export const LOCAL_TASK = '/job:localhost/replica:0/task:0';
/** No one else needs it, so the machine's other users are kept out. */
const localCredentials = { token: newToken() };
const localTask = new BackgroundTask({ name: LOCAL_TASK, ...localCredentials });

/** One try at asking a task for its devices. */
export async function askForDevices(
  address: string,
  credentials: Credentials,
  signal: AbortSignal,
  livenessTimeoutMs?: number,
): Promise<Device[]> {
  const { network } = nativeEnvironment(livenessTimeoutMs, credentials);
  const { devices } = await request(network, address, taskMethods.listDevices, {}, signal);
  return devices.map(({ name, deviceType, memoryLimitBytes, description }) => ({
    name,
    deviceType,
    memoryLimitBytes,
    description,
  }));
}

/** A client of one task. It connects at each call, so it outlasts a restart of the task. */
export class Session {
  /** `grpc://host:port` or `grpcs://host:port`, or '' for this machine. */
  readonly target: string;
  readonly settings: Readonly<RunSettings>;
  readonly #options: SessionOptions;
  readonly #address: string;
  readonly #credentials: Credentials;
  readonly #scope: Scope;

  constructor(options?: SessionOptions) {
    this.#options = checkOptions(options, 'Session', SESSION_CHECKS);
    const { target = '', device = 'auto', allowSoftPlacement = true, fuseOperators = true, signal } = this.#options;
    const { address, credentials } = connectionTo(target, this.#options);
    [this.#address, this.#credentials] = [address, address ? credentials : localCredentials];
    this.target = address && targetOf(address, credentials);
    this.settings = Object.freeze({ device, allowSoftPlacement, fuseOperators });
    this.#scope = new Scope(signal);
  }

  get closed(): boolean {
    return this.#scope.signal.aborted;
  }

  /** The task's own devices. */
  listDevices(): Promise<Device[]> {
    return this.#call((address, signal) =>
      askForDevices(address, this.#credentials, signal, this.#options.livenessTimeoutMs),
    );
  }

  /**
   * Calls `fn(...tensors, { tf, device })` on the task, with a tensor for each leaf of the inputs. Tensors in the result
   * arrive as NDArrays, and all that the function made is disposed.
   */
  async run<Inputs extends unknown[], Result>(
    fn: SessionFunction<Inputs, Result> | ModuleExport<Result>,
    ...inputs: Inputs
  ): Promise<ResultOf<Result>> {
    const own = userFunction(fn, 'the function of Session.run()');
    const [portable, needs] = capturingOnce(() => [own.portable(), own.needs()] as const);
    const copies = snapshot(inputs) as Element[];
    const message: RunRequest = { fn: await portable.load(), needs, inputs: copies };
    const { network } = nativeEnvironment(this.#options.livenessTimeoutMs, this.#credentials);
    return (await this.#call(async (address, signal, onAnswer) => {
      const stream = openStream(network, address, taskMethods.runFunction);
      const stop = onAbort(signal, () => stream.close());
      try {
        stream.send(this.settings);
        // Until the task has answered, nothing has run, and trying again is safe.
        await stream.expect();
        onAnswer();
        stream.send(message);
        const reply = (await stream.expect()) as RunReply;
        // Closing before the task has ended the call would cancel it, and cost the task a warm thread.
        await stream.read().catch(() => undefined);
        if ('error' in reply) throw fromErrorData(reply.error, `on task ${address}`);
        return reply.value;
      } finally {
        stop();
        stream.close();
      }
    })) as ResultOf<Result>;
  }

  /** Ends the calls that are under way with CANCELLED, and their functions too. */
  close(): void {
    this.#scope.close(new FeedError('CANCELLED', 'The session was closed'));
  }

  async #call<T>(attempt: (address: string, signal: AbortSignal, onAnswer: () => void) => Promise<T>): Promise<T> {
    throwIfCancelled(this.#scope.signal);
    const { timeoutMs = Infinity, connectTimeoutMs, onNotice } = this.#options;
    const address = this.#address || (await localTask.address());
    const task = `the task at ${address}`;
    const scope = new Scope(this.#scope.signal);
    const cancel = systemClock.after(timeoutMs, () =>
      scope.close(new FeedError('DEADLINE_EXCEEDED', `No result came from ${task} in ${timeoutMs} ms (timeoutMs)`)),
    );
    let running = false;
    const policy: RetryPolicy = {
      diagnose: (failure, answering) => ({
        subject: answering
          ? `a function on ${task} to return`
          : `${task}, which does not answer${failure ? ` (${failure})` : ''}`,
        absent: !answering,
      }),
      pauseMs: (error, failures) => (!running && isTransient(error) ? backoffMs(failures) : undefined),
    };
    try {
      const waitOptions = { clock: systemClock, signal: scope.signal, connectTimeoutMs, onNotice };
      return await keepingAlive(
        keepTrying(waitOptions, policy, (signal, onAnswer) =>
          attempt(address, signal, () => {
            running = true;
            onAnswer();
          }).catch((cause: unknown) => {
            if (!running || !hasCode(cause, 'UNAVAILABLE', 'CANCELLED')) throw cause;
            throw new FeedError('UNAVAILABLE', `Lost ${task}, where the function may have run: ${briefly(cause)}`, {
              cause,
            });
          }),
        ),
      );
    } finally {
      cancel();
      scope.close();
    }
  }
}
