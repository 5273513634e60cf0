import { snapshot } from '../../element/snapshot';
import type { Element } from '../../element/types';
import { FeedError, messageOf } from '../../errors';
import { Constant } from '../../graph/constant';
import { storedFunction } from '../../graph/user-function';
import { NativeCall } from '../../rpc/native-network';
import { Stream } from '../../rpc/stream';
import { useDevice } from '../../tfjs/device';
import { loadRuntime, type Runtime } from '../../tfjs/runtime';
import { toTensors } from '../../tfjs/tensors';
import { checkCode } from '../../util/confinement';
import { toErrorData } from '../../util/error-data';
import { type RunReply, type RunRequest, taskMethods } from './protocol';
import type { RunOrder } from './session-threads';
import { type Fusing, unfuse } from './unfused';

interface Scoping {
  engine(): { startScope(): void; endScope(): void };
}

/** All of a thread's orders are for one device. */
let runtime: Promise<Runtime> | undefined;

async function evaluate({ fn, needs, inputs }: RunRequest, order: RunOrder): Promise<Element> {
  checkCode('inline' in fn ? 'inline' : 'modules');
  const { tf: loaded, onGpu } = await (runtime ??= useDevice(order.device).then(loadRuntime));
  const tf = loaded as unknown as Scoping & Fusing;
  const call = await storedFunction(Constant.of(fn), 'module' in fn, needs).load();
  const context = { tf, device: `${order.task}/device:${onGpu ? 'GPU' : 'CPU'}:0` };
  const fuseAgain = order.fuseOperators ? undefined : unfuse(tf);
  // Unlike tidy(), a scope may span an await, which is safe while nothing else runs on this thread.
  tf.engine().startScope();
  try {
    const tensors = toTensors(loaded, inputs) as unknown[];
    const result = await (async () => await call(...tensors, context))().catch((cause: unknown) => {
      throw new FeedError('UNKNOWN', `The function of Session.run() threw: ${messageOf(cause)}`, { cause });
    });
    return snapshot(result);
  } finally {
    tf.engine().endScope();
    fuseAgain?.();
  }
}

/** Reads a function and its inputs from a call, and replies with the result. */
export async function answerRun(order: RunOrder): Promise<void> {
  const { input, output } = taskMethods.runFunction;
  const stream = new Stream(new NativeCall(order.callId), input, output);
  try {
    stream.send({ value: await evaluate((await stream.expect()) as RunRequest, order) } satisfies RunReply);
  } catch (error) {
    stream.send({ error: toErrorData(error) } satisfies RunReply);
  }
}
