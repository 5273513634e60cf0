// The main file of a thread that runs readers for trainers in other languages, one at a time.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import '../index';
import { provideModule } from '../graph/capture';
import { NativeCall } from '../rpc/native-network';
import { useStorageLink } from '../storage/client';
import { loadTfjs, TFJS_CORE } from '../tfjs/runtime';
import { confineThread } from '../util/confinement';
import { answerTrainer } from '../worker/proxy/answer';
import type { ProxyOrder, ProxyReply, ProxySetup } from '../worker/proxy/proxies';
import type { Envelope } from '../worker/threads/thread';

const setup = workerData as ProxySetup;
confineThread(setup.trust);
useStorageLink(setup.storage);
provideModule(TFJS_CORE, loadTfjs);

const port = parentPort as MessagePort;
const stopping = new AbortController();
let answering = Promise.resolve(true);

port.on('message', ({ id, command }: Envelope<ProxyOrder>) => {
  if (command === 'handOver') stopping.abort();
  else answering = answerTrainer(new NativeCall(command.callId), command.dispatcherAddress, setup, stopping.signal);
  void answering.then((reusable) => port.postMessage({ id, reusable } satisfies ProxyReply));
});
