// The main file of a thread that runs the functions of sessions for a task server, one at a time.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { answerRun } from '../cluster/task/run-function';
import type { RunOrder } from '../cluster/task/session-threads';
import { provideModule } from '../graph/capture';
import { loadTfjs, TFJS_CORE } from '../tfjs/runtime';
import { type ConfinementOptions, confineThread } from '../util/confinement';
import type { Envelope } from '../worker/threads/thread';

confineThread(workerData as ConfinementOptions);

// eslint-disable-next-line @typescript-eslint/no-require-imports -- Few functions use it, and a thread starts sooner without.
provideModule('tensorfeed', () => require('../index'));
provideModule(TFJS_CORE, loadTfjs);

const port = parentPort as MessagePort;
port.on(
  'message',
  ({ id, command }: Envelope<RunOrder>) => void answerRun(command).then(() => port.postMessage({ id })),
);
