import type { Job } from '../job';
import type { Peer } from '../roster';
import type { Attempt, RemoteCursor } from './remote-cursor';
import type { Rank, Workload } from './workload';

/** One split runs on a thread while the next is on its way. */
export const SPLITS_PER_THREAD = 2;

const BENCHINGS_TO_AVOID = 3;

export const byLoad: Rank = (_peer, load) => load / (load + 1);

enum Standing {
  Well,
  Slow,
  Doubtful,
  Leaving,
}

/** Chooses workers for a feed's splits. */
export class Placement {
  readonly #loads = new Map<Peer, number>();
  /** Suspects run one to a worker, so that a crash accuses only its cause. A late split may be about to become one. */
  readonly #suspects = new Map<Attempt, RemoteCursor>();

  constructor(
    private readonly job: Job,
    private readonly workload: Workload,
  ) {}

  assign(cursor: RemoteCursor, peer: Peer): void {
    const attempt = cursor.ask(peer);
    this.#loads.set(peer, this.#loadOf(peer) + 1);
    if (attempt.handshake) this.#suspects.set(attempt, cursor);
  }

  release(attempt: Attempt): void {
    const load = this.#loadOf(attempt.peer) - 1;
    if (load > 0) this.#loads.set(attempt.peer, load);
    else this.#loads.delete(attempt.peer);
    this.#suspects.delete(attempt);
  }

  /** A worker with time for a new split. One that has failed gets one at a time, to see whether it is back. */
  free(): Peer | undefined {
    const now = this.job.env.clock.now();
    return this.#best((peer, standing) => {
      if (standing === Standing.Well) return this.#loadOf(peer) < SPLITS_PER_THREAD * peer.threads;
      return standing === Standing.Doubtful && now >= peer.benchedUntil && this.#loadOf(peer) === 0;
    });
  }

  /** The worker that a new split should have, if its workload cares. One that has failed is tried as by `free`. */
  preferred(cursor: RemoteCursor): Peer | undefined {
    const rank = this.workload.rank?.(cursor.whole);
    if (!rank) return undefined;
    const now = this.job.env.clock.now();
    const mayBeBack = (peer: Peer): boolean => now >= peer.benchedUntil && this.#loadOf(peer) === 0;
    const suits = (peer: Peer, standing: Standing): boolean =>
      standing === Standing.Well || (standing === Standing.Doubtful && mayBeBack(peer));
    return this.#best(suits, rank, 0);
  }

  /** The best worker for a split that has none, however busy. */
  rescuer(cursor: RemoteCursor): Peer | undefined {
    const taken = new Set<Peer>();
    if (cursor.bisection.active) for (const [{ peer }, other] of this.#suspects) if (!other.paused) taken.add(peer);
    const anyWell = taken.size > 0 && [...taken].some((peer) => this.#standingOf(peer) === Standing.Well);
    return this.#best((peer, standing) => {
      if (taken.has(peer) || (anyWell && standing !== Standing.Well)) return false;
      return peer.failures === 0 || this.#loadOf(peer) === 0 || cursor.awaited;
    }, this.workload.rank?.(cursor.whole));
  }

  /** A second worker for a split that is late, or whose worker is known to be in trouble. */
  hedge(cursor: RemoteCursor, late: boolean): Peer | undefined {
    if (cursor.attempts.length !== 1 || cursor.suspended) return undefined;
    const [{ peer: first, careful, started }] = cursor.attempts;
    const standing = this.#standingOf(first);
    const troubled = standing === Standing.Slow || (!started && first.failures > 0);
    if (careful || !(late || troubled)) return undefined;
    const taken = new Set([...this.#suspects.keys()].filter((other) => other.careful).map(({ peer }) => peer));
    return this.#best(
      (peer, other) => peer !== first && other === Standing.Well && !taken.has(peer),
      this.workload.rank?.(cursor.whole),
    );
  }

  #loadOf(peer: Peer): number {
    return this.#loads.get(peer) ?? 0;
  }

  #standingOf(peer: Peer): Standing {
    if (peer.draining) return Standing.Leaving;
    if (peer.failures > 0) return Standing.Doubtful;
    // A reader that goes its own way has shared work done twice, which one late split is not worth.
    if (this.workload.shares && peer.timesBenched < BENCHINGS_TO_AVOID) return Standing.Well;
    return peer.benchedUntil > 0 && this.job.env.clock.now() < peer.benchedUntil ? Standing.Slow : Standing.Well;
  }

  #best(suits: (peer: Peer, standing: Standing) => boolean, rank = byLoad, standingWeight = 1): Peer | undefined {
    let best: Peer | undefined;
    let bestScore = Infinity;
    for (const peer of this.job.roster.peers.values()) {
      const standing = this.#standingOf(peer);
      const score = standingWeight * standing + rank(peer, this.#loadOf(peer) / (SPLITS_PER_THREAD * peer.threads));
      if (score < bestScore && this.job.roster.mayCall(peer) && suits(peer, standing))
        [best, bestScore] = [peer, score];
      if (bestScore === 0) break;
    }
    return best;
  }
}
