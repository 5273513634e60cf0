import { FeedError, hasCode } from '../../errors';
import type { NodeOf } from '../../graph/node';
import { type Method, request } from '../../rpc/calls';
import type { DispatcherLocator } from '../../rpc/dispatcher-locator';
import { DEFAULT_LIVENESS_TIMEOUT_MS } from '../../rpc/native-network';
import type { Environment } from '../../rpc/network';
import type { Received, Sent } from '../../rpc/stream';
import { type WaitOptions, withRetries } from '../../rpc/wait-monitor';
import { Scope, throwIfCancelled } from '../../util/signals';
import {
  PROTOCOL_VERSION,
  ShardingPolicy,
  TargetWorkers,
  tfDispatcherMethods as methods,
  type TfWire,
  wireJobName,
} from '../protocol';
import { decodeSpec, type Structure } from '../spec';

/** A reader that closes waits this long for the dispatcher to hear of it. */
const LEAVE_MS = 500;

/** One reader's dealings with the dispatcher of TensorFlow's own service. */
export class TensorFlowJob {
  #iterationClientId: bigint | undefined;

  constructor(
    readonly env: Environment,
    readonly dispatcher: DispatcherLocator,
    readonly args: NodeOf<'registered'>['args'],
    readonly waitOptions: WaitOptions,
  ) {}

  /** False if the server is no dispatcher of TensorFlow's. */
  async detect(): Promise<boolean> {
    const reply = await this.#insist(methods.getVersion, {}).catch((error: unknown) => {
      if (!hasCode(error, 'UNIMPLEMENTED')) throw error;
    });
    if (!reply || reply.version === PROTOCOL_VERSION) return reply !== undefined;
    throw new FeedError(
      'FAILED_PRECONDITION',
      `The tf.data service at ${this.dispatcher.address} speaks version ${reply.version} of TensorFlow's protocol, and ` +
        `tensorfeed speaks version ${PROTOCOL_VERSION}. Run it on a TensorFlow that does too, such as 2.19`,
    );
  }

  /** Undefined for a dataset that was registered without its spec, as in graph mode. */
  async structure(): Promise<Structure | undefined> {
    const { metadata } = await this.#insist(methods.getDataServiceMetadata, { datasetId: this.args.datasetId });
    return metadata?.elementSpec?.length ? decodeSpec(metadata.elementSpec) : undefined;
  }

  /** Python readers of a shared job meet this one in their iteration of the same `repetition`, counted from 1. */
  async join(repetition: number): Promise<void> {
    const { datasetId, jobName, processingMode, numConsumers } = this.args;
    if (numConsumers !== undefined) {
      throw new FeedError(
        'UNIMPLEMENTED',
        `The service at ${this.dispatcher.address} is TensorFlow's, from which tensorfeed cannot make coordinated ` +
          'reads. Leave numConsumers and consumerIndex out, or read from a tensorfeed service',
      );
    }
    const shardingPolicy = processingMode === 'distributed_epoch' ? ShardingPolicy.DYNAMIC : ShardingPolicy.OFF;
    const { jobId } = await this.#insist(methods.getOrCreateJob, {
      datasetId,
      processingModeDef: { shardingPolicy },
      jobName: jobName === undefined ? undefined : wireJobName(datasetId, jobName),
      targetWorkers: TargetWorkers.AUTO,
    });
    const client = await this.#insist(methods.getOrCreateIteration, { jobId, repetition: BigInt(repetition) });
    this.#iterationClientId = client.iterationClientId;
  }

  async heartbeat(): Promise<TfWire.ClientHeartbeatResponse> {
    try {
      const message = { iterationClientId: this.#iterationClientId };
      return await this.#ask(methods.clientHeartbeat, message, this.waitOptions.signal);
    } catch (cause) {
      if (!hasCode(cause, 'NOT_FOUND')) throw cause;
      throw new FeedError(
        'ABORTED',
        `TensorFlow's dispatcher at ${this.dispatcher.address} no longer has this iteration: it restarted with no ` +
          "work_dir, or this process held its event loop for longer than the dispatcher's client_timeout_ms. Start a " +
          'new iteration',
        { cause },
      );
    }
  }

  /** Never fails: the dispatcher also learns from silence. */
  async leave(): Promise<void> {
    const iterationClientId = this.#iterationClientId;
    if (iterationClientId === undefined) return;
    await this.#ask(methods.releaseIterationClient, { iterationClientId }, undefined, LEAVE_MS).catch(() => undefined);
  }

  #insist<M extends Method>(method: M, message: Sent<M['input']>): Promise<Received<M['output']>> {
    return withRetries(this.waitOptions, this.dispatcher, (signal) => this.#ask(method, message, signal));
  }

  /** TensorFlow's servers allow no pings, so only a deadline tells of one that is frozen. */
  async #ask<M extends Method>(
    method: M,
    message: Sent<M['input']>,
    signal: AbortSignal | undefined,
    timeoutMs = this.args.livenessTimeoutMs ?? DEFAULT_LIVENESS_TIMEOUT_MS,
  ): Promise<Received<M['output']>> {
    if (signal) throwIfCancelled(signal);
    const deadline = new Scope(signal);
    const late = (): void => deadline.close(new FeedError('UNAVAILABLE', `no answer in ${timeoutMs} ms`));
    const cancel = this.env.clock.after(timeoutMs, late);
    try {
      return await request(this.env.network, this.dispatcher.address, method, message, deadline.signal);
    } finally {
      cancel();
      deadline.close();
    }
  }
}
