import { join } from 'node:path';
import type { ConfinementOptions } from '../../util/confinement';
import { cancellation, onAbort, throwIfCancelled, unlessCancelled } from '../../util/signals';
import { usableCores } from '../../util/system/cpu-quota';
import { Thread } from '../../worker/threads/thread';
import { retire, ThreadPool } from '../../worker/threads/thread-pool';
import type { RunSettings } from './protocol';

const ENTRY = join(__dirname, '../../entry/session-thread.js');
const LEAST_THREADS = 8;
/** Each holds a copy of tfjs. */
const IDLE_THREADS = 2;

/** What a thread is sent. It reads the function from the call, and writes the result to it. */
export interface RunOrder extends RunSettings {
  callId: number;
  task: string;
}

/** It keeps the tfjs backend that it first loaded. */
type SessionThread = Thread<RunOrder, { id: number }> & Pick<RunSettings, 'device'>;

/** Gives each function of a session a thread to itself, so that it can be ended and never stalls the data service. */
export class SessionThreads {
  readonly #pool = new ThreadPool<SessionThread>('The task');
  readonly #limit = Math.max(LEAST_THREADS, usableCores());

  constructor(private readonly confinement: ConfinementOptions) {}

  /** Resolves once the thread has sent its reply. Aborting `signal` ends the thread. */
  async run(order: RunOrder, signal: AbortSignal): Promise<void> {
    const pool = this.#pool;
    while (pool.owned().length >= this.#limit) await unlessCancelled(pool.nextRelease(), signal);
    throwIfCancelled(signal);
    const { device } = order;
    const thread =
      pool.idle().find((idle) => idle.device === device) ??
      pool.add((onEnd): SessionThread =>
        Object.assign(new Thread(ENTRY, { workerData: this.confinement }, onEnd), { device }),
      );
    thread.owner = `call ${order.callId}`;
    const stop = onAbort(signal, () => thread.end(cancellation(signal)));
    try {
      await thread.ask(order);
    } finally {
      stop();
      pool.release(thread);
      pool.idle().slice(IDLE_THREADS).forEach(retire);
    }
  }

  stop(): void {
    this.#pool.stop();
  }
}
