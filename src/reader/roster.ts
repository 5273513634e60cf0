import { FeedError } from '../errors';
import { plainWorker, type WorkerInfo } from '../rpc/protocol';
import { briefly, type Diagnosis } from '../rpc/wait-monitor';
import { backoffMs, type Clock } from '../util/clock';

const FIRST_BENCH_MS = 2000;
const LONGEST_BENCH_MS = 60_000;
const MOST_DEPARTED = 1024;

/** A worker's answer that it cannot serve now, which shows that it lives. */
export class NotReady extends FeedError {
  constructor(reason: string) {
    super('UNAVAILABLE', reason);
  }
}

/** A worker, with what this reader has learnt of it. */
export interface Peer extends WorkerInfo {
  /** Whether the dispatcher has named it since this reader last connected. */
  listed: boolean;
  /** Calls that failed in a row, and the latest of those that got no answer at all. */
  failures: number;
  losses: number;
  lastFailure: string;
  failedAt: number;
  retryAt: number;
  /** Until then it gets work only if no other can take it. */
  benchedUntil: number;
  timesBenched: number;
}

export function newPeer(worker: WorkerInfo): Peer {
  return {
    ...plainWorker(worker),
    listed: false,
    failures: 0,
    losses: 0,
    lastFailure: '',
    failedAt: -Infinity,
    retryAt: 0,
    benchedUntil: 0,
    timesBenched: 0,
  };
}

/** The workers that a reader knows. It outlasts the dispatcher's absence. */
export class Roster {
  readonly peers = new Map<string, Peer>();
  threads = 0;
  /** A worker that returns is the one that left: it has not crashed, and is not a second witness. */
  readonly #departed = new Map<string, Peer>();

  constructor(private readonly clock: Clock) {}

  add(worker: WorkerInfo, listed = true): void {
    const known = this.peers.get(worker.id);
    this.threads += worker.threads - (known?.threads ?? 0);
    this.peers.set(
      worker.id,
      Object.assign(known ?? this.#departed.get(worker.id) ?? newPeer(worker), plainWorker(worker), { listed }),
    );
    this.#departed.delete(worker.id);
  }

  remove(id: string): void {
    const peer = this.peers.get(id);
    if (!peer) return;
    this.threads -= peer.threads;
    peer.listed = false;
    this.peers.delete(id);
    this.#departed.set(id, peer);
    const [oldest] = this.#departed.keys();
    if (this.#departed.size > MOST_DEPARTED) this.#departed.delete(oldest);
  }

  /** A dispatcher that has just restarted knows no worker yet. Those it leaves out stay until a call to them fails. */
  unlistAll(): void {
    for (const peer of this.peers.values()) peer.listed = false;
  }

  has(peer: Peer): boolean {
    return this.peers.get(peer.id) === peer;
  }

  mayCall(peer: Peer): boolean {
    return peer.failures === 0 || this.clock.now() >= peer.retryAt;
  }

  /** What was on its way before a failure says nothing of the time since. */
  answered(peer: Peer, askedAt: number): void {
    if (askedAt > peer.failedAt) peer.failures = peer.losses = 0;
  }

  failed(peer: Peer, error: unknown, dispatcherAway: boolean): void {
    // The calls on one connection fail together, and count as one.
    const fresh = this.mayCall(peer);
    if (fresh) {
      peer.failedAt = this.clock.now();
      peer.retryAt = peer.failedAt + backoffMs(++peer.failures);
    }
    if (error instanceof NotReady) peer.losses = 0;
    else if (fresh || peer.losses === 0) peer.losses++;
    peer.lastFailure = briefly(error);
    if (peer.losses > 0 && !peer.listed && !dispatcherAway && this.has(peer)) this.remove(peer.id);
  }

  bench(peer: Peer): void {
    const now = this.clock.now();
    if (now >= peer.benchedUntil + LONGEST_BENCH_MS) peer.timesBenched = 0;
    if (now >= peer.benchedUntil)
      peer.benchedUntil = now + Math.min(LONGEST_BENCH_MS, FIRST_BENCH_MS * 2 ** peer.timesBenched++);
  }

  /** Says so if every worker is out of reach. */
  absence(): Diagnosis | undefined {
    const peers = [...this.peers.values()];
    if (peers.length === 0 || peers.some((peer) => peer.failures === 0)) return undefined;
    const others = peers.length > 1 ? `, or for any of the ${peers.length - 1} others` : '';
    return {
      subject: `the worker at ${peers[0].address}, which ${peers[0].losses > 0 ? 'does not answer' : 'cannot serve'} (${peers[0].lastFailure})${others}`,
      absent: true,
    };
  }
}
