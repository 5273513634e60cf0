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
port.on('message', ({ id, command: { callId, dispatcherAddress } }: Envelope<ProxyOrder>) => {
  void answerTrainer(new NativeCall(callId), dispatcherAddress, setup).then((reusable) =>
    port.postMessage({ id, reusable } satisfies ProxyReply),
  );
});
