import { hashText, uniform } from '../../engine/random/keys';
import type { Peer } from '../roster';
import type { Rank } from '../splits/workload';

const hashes = new WeakMap<Peer, number>();

/** Rendezvous hashing: every reader ranks the workers alike for one key, and a worker's share follows its threads. */
export function rankByKey(key: number): Rank {
  return (peer) => {
    const hash = hashes.get(peer) ?? hashText(peer.id);
    hashes.set(peer, hash);
    const distance = -Math.log(1 - uniform(key, hash)) / peer.threads;
    return distance / (distance + 1);
  };
}

/** The first by that ranking of the workers that are well and that suit. */
export function homeOf(key: number, peers: Iterable<Peer>, suits: (peer: Peer) => boolean): Peer | undefined {
  const rank = rankByKey(key);
  let home: Peer | undefined;
  for (const peer of peers) {
    const well = peer.failures === 0 && !peer.draining;
    if (well && suits(peer) && (!home || rank(peer, 0) < rank(home, 0))) home = peer;
  }
  return home;
}
