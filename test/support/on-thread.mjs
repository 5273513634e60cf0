import { once } from 'node:events';
import { MessageChannel, parentPort, Worker, workerData } from 'node:worker_threads';

/** Runs a module's `serveCalls` on a new thread. It gives that one's object, with asynchronous methods and `stop`. */
export async function onThread(module, args) {
  const thread = new Worker(new URL(module), { workerData: { module, args } });
  const [{ values, methods }] = await once(thread, 'message');
  async function call(name, ...given) {
    const { port1, port2 } = new MessageChannel();
    thread.postMessage({ name, given, port: port2 }, [port2]);
    const [result] = await once(port1, 'message');
    port1.close();
    return result;
  }
  const calls = methods.map((name) => [name, call.bind(undefined, name)]);
  return { ...values, ...Object.fromEntries(calls), stop: () => thread.terminate() };
}

/** Does nothing, except on a thread that `onThread` has started for this module. */
export async function serveCalls(module, start) {
  if (workerData?.module !== module) return;
  const served = await start(workerData.args);
  const methods = Object.keys(served).filter((name) => typeof served[name] === 'function');
  const values = Object.fromEntries(Object.entries(served).filter(([name]) => !methods.includes(name)));
  parentPort.on('message', ({ name, given, port }) => port.postMessage(served[name](...given)));
  parentPort.postMessage({ values, methods });
}
