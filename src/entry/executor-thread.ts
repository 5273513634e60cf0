// The main file of a thread that runs pipelines for a worker.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { provideModule } from '../graph/capture';
import { NativeCall, nativeEnvironment } from '../rpc/native-network';
import { loadTfjs, TFJS_CORE } from '../tfjs/runtime';
import { Executor } from '../worker/executor';
import {
  type Command,
  type Envelope,
  PULSE_MS,
  PULSE_SLOT,
  type Reply,
  type ThreadSetup,
} from '../worker/thread-messages';

const { activity, livenessTimeoutMs } = workerData as ThreadSetup;
const port = parentPort as MessagePort;
const executor = new Executor((timeoutMs) => nativeEnvironment(timeoutMs ?? livenessTimeoutMs), activity);

// eslint-disable-next-line @typescript-eslint/no-require-imports -- Few functions use it, and a thread starts sooner without.
provideModule('tensorfeed', () => require('../index'));
provideModule(TFJS_CORE, loadTfjs);

const taskIds = new Set<string>();
let running = 0;
let pulse: NodeJS.Timeout | undefined;

async function obey(command: Command): Promise<boolean | undefined> {
  switch (command.name) {
    case 'answer':
      if (command.order.method !== 'split') taskIds.add(command.order.work.jobId);
      await executor.answer(command.order, new NativeCall(command.callId));
      break;
    case 'leave':
      executor.leave(command.request);
      break;
    case 'dropTask':
      taskIds.delete(command.jobId);
      await executor.dropTask(command.jobId);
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
  if (running > 0 || taskIds.size > 0) return;
  clearInterval(pulse);
  pulse = undefined;
}

port.on('message', ({ id, command }: Envelope) => {
  running++;
  activity[PULSE_SLOT]++;
  pulse ??= setInterval(beat, PULSE_MS / 2);
  void obey(command).then((result) => {
    running--;
    port.postMessage({ id, result } satisfies Reply);
  });
});
