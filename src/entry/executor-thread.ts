// The main file of a thread that runs pipelines for a worker.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { provideModule } from '../graph/capture';
import { NativeCall, nativeEnvironment } from '../rpc/native-network';
import { useStorageLink } from '../storage/client';
import { loadTfjs, TFJS_CORE, useGpuLink } from '../tfjs/runtime';
import { confineThread } from '../util/confinement';
import { toErrorData } from '../util/error-data';
import { onAbort, Scope } from '../util/signals';
import { Executor } from '../worker/executor/executor';
import { type ChunkMaker, type HoldOrder, holdsTask } from '../worker/orders';
import type { Envelope } from '../worker/threads/thread';
import {
  ALLOWANCE_SLOT,
  type Command,
  EXCESS_SLOT,
  HELD_SLOT,
  PULSE_MS,
  PULSE_SLOT,
  type Reply,
  SYSTEM_ID_SLOT,
  type ThreadSetup,
} from '../worker/threads/thread-messages';
import { checkMemory, hasLeftovers, systemThreadId } from './own-thread';

const { activity, livenessTimeoutMs, functionMemoryMb, trust, storage, gpu } = workerData as ThreadSetup;
confineThread(trust);
useStorageLink(storage);
useGpuLink(gpu);
activity[SYSTEM_ID_SLOT] = systemThreadId();
const limitBytes = functionMemoryMb * 2 ** 20;
const port = parentPort as MessagePort;
const executor = new Executor(
  (timeoutMs = livenessTimeoutMs, credentials = trust.credentials) => nativeEnvironment(timeoutMs, credentials),
  activity,
  trust.maxElementBytes,
);

// eslint-disable-next-line @typescript-eslint/no-require-imports -- Few functions use it, and a thread starts sooner without.
provideModule('tensorfeed', () => require('../index'));
provideModule(TFJS_CORE, loadTfjs);

const taskIds = new Set<string>();
let running = 0;
let pulse: NodeJS.Timeout | undefined;

const holds = new Map<number, ChunkMaker & { scope: Scope }>();

/** Resolves when the hold has ended, so that the thread counts as busy until then. */
function hold(order: HoldOrder, holdId: number): Promise<undefined> {
  const scope = new Scope();
  let maker: ChunkMaker | undefined;
  const next: ChunkMaker['next'] = async (key, bytes) => {
    try {
      return await (maker ??= executor.hold(order, scope.signal)).next(key, bytes);
    } catch (error) {
      return { error: toErrorData(error) };
    }
  };
  holds.set(holdId, { next, scope });
  return new Promise((resolve) =>
    onAbort(scope.signal, () => {
      holds.delete(holdId);
      resolve(undefined);
    }),
  );
}

async function obey(command: Command): Promise<Reply['result']> {
  switch (command.name) {
    case 'answer':
      if (holdsTask(command.order)) taskIds.add(command.order.work.jobId);
      return executor.answer(command.order, new NativeCall(command.callId));
    case 'hold':
      return hold(command.order, command.holdId);
    case 'nextChunk':
      return holds.get(command.holdId)?.next(command.key, command.bytes);
    case 'endHold':
      holds.get(command.holdId)?.scope.close();
      break;
    case 'leave':
      executor.leave(command.request);
      break;
    case 'dropTask':
      taskIds.delete(command.jobId);
      await executor.dropTask(command.jobId);
      break;
    case 'statusOf':
      return executor.statusOf(command.jobId);
    case 'pauseTasks':
      executor.pauseTasks(command.jobIds);
      break;
    case 'forgetGraph':
      executor.forgetGraph(command.graphId);
      break;
    case 'finishRounds':
      return executor.finishRounds();
    case 'ping':
  }
  return undefined;
}

function beat(): void {
  activity[PULSE_SLOT]++;
  const allowedBytes = Math.min(limitBytes, activity[ALLOWANCE_SLOT] || Infinity);
  activity[HELD_SLOT] = checkMemory(allowedBytes, () => (activity[EXCESS_SLOT] = allowedBytes));
  if (running > 0 || taskIds.size > 0) return;
  clearInterval(pulse);
  pulse = undefined;
}

port.on('message', ({ id, command }: Envelope<Command>) => {
  running++;
  activity[PULSE_SLOT]++;
  pulse ??= setInterval(beat, PULSE_MS / 2).unref();
  void obey(command).then((result) => {
    const leftovers = --running === 0 ? hasLeftovers(limitBytes) : undefined;
    port.postMessage({ id, result, leftovers } satisfies Reply);
  });
});
