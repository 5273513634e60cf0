import { join } from 'node:path';
import { FeedError } from '../../errors';
import { type Route, streamRoute } from '../../rpc/calls';
import type { DispatcherLocator } from '../../rpc/dispatcher-locator';
import { idOf } from '../../rpc/native-network';
import type { Call } from '../../rpc/network';
import { workerMethods } from '../../rpc/protocol';
import { sleep, systemClock } from '../../util/clock';
import { HEAP_HEADROOM_MB, type ThreadLimits } from '../threads/executor-thread';
import { Thread } from '../threads/thread';
import type { ThreadSetup } from '../threads/thread-messages';
import { retire, ThreadPool } from '../threads/thread-pool';
import { Inboxes } from './inboxes';

const ENTRY = join(__dirname, '../../entry/proxy-thread.js');
/** How long a thread waits for the next epoch. */
const IDLE_MS = 30_000;
/** How long it has to leave its job, when its trainer has gone or its worker stops. */
const LEAVING_MS = 2000;

export type ProxySetup = Pick<ThreadSetup, 'trust' | 'storage' | 'livenessTimeoutMs'>;

export type ProxyOrder = { callId: number; dispatcherAddress: string } | 'handOver';

/** A thread that has run users' functions may hold their modules and callbacks, and serves no one else. */
export interface ProxyReply {
  id: number;
  reusable: boolean;
}

type ProxyThread = Thread<ProxyOrder, ProxyReply>;

/** Runs readers for trainers in other languages. Each has a thread, so that listing its files holds up no other. */
export class Proxies {
  readonly inboxes = new Inboxes();
  readonly #pool = new ThreadPool<ProxyThread>('The worker');
  #leaving = false;

  constructor(private readonly limits: Omit<ThreadLimits, 'functionTimeoutMs' | 'poolMemoryMb'>) {}

  routes(dispatcher: DispatcherLocator): Route[] {
    return [
      streamRoute(workerMethods.runProxy, (stream) => this.#run(stream.call, dispatcher.address)),
      streamRoute(workerMethods.openInbox, (stream) => this.inboxes.hold(stream)),
    ];
  }

  /** Has the trainers move to other workers, and waits a moment for them to. */
  async handOver(): Promise<void> {
    this.#leaving = true;
    const moved = Promise.allSettled(this.#pool.owned().map((thread) => thread.ask('handOver')));
    await Promise.race([moved, sleep(systemClock, LEAVING_MS)]);
  }

  stop(): void {
    this.#pool.stop();
  }

  async #run(call: Call, dispatcherAddress: string): Promise<void> {
    if (this.#leaving) throw new FeedError('UNAVAILABLE', 'The worker is stopping');
    call.sendFrame({ accepted: true }, 'none');
    const thread = this.#pool.idle().at(0) ?? this.#pool.add((onEnd) => this.#start(onEnd));
    const owner = (thread.owner = `call ${idOf(call)}`);
    const endIfStuck = (): void => {
      if (thread.owner === owner) thread.end(new FeedError('CANCELLED', 'The trainer has gone'));
    };
    call.watch('done', () => setTimeout(endIfStuck, LEAVING_MS).unref());
    const { reusable } = await thread.ask({ callId: idOf(call), dispatcherAddress });
    this.#pool.release(thread);
    const { idleSince } = thread;
    const retireIfIdle = (): void => {
      if (thread.owner === undefined && thread.idleSince === idleSince) retire(thread);
    };
    if (reusable) setTimeout(retireIfIdle, IDLE_MS).unref();
    else retire(thread);
  }

  #start(onEnd: () => void): ProxyThread {
    const { functionMemoryMb, livenessTimeoutMs, trust } = this.limits;
    const storage = this.limits.storage?.lazyLink();
    const workerData: ProxySetup = { trust, storage, livenessTimeoutMs };
    const resourceLimits = { maxOldGenerationSizeMb: functionMemoryMb + HEAP_HEADROOM_MB };
    return new Thread(ENTRY, { workerData, resourceLimits, transferList: storage && [storage.port] }, onEnd);
  }
}
