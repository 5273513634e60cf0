import { recycleElement } from '../../element/nest';
import type { Element } from '../../element/types';
import { FeedError, hasCode, messageOf } from '../../errors';
import { native } from '../../native/addon';
import type { Clock } from '../../util/clock';
import { type IdleTimes, RECOVERY_GRACE_FACTOR, sweep, type Timeouts } from './expiry';
import type { Change, Decision } from './records';
import { State } from './state';
import type { Storage } from './storage';

/** Keeps the state and the storage in step: what is applied is already durable. */
export class StateStore {
  readonly state = new State();
  #idleSince: IdleTimes = new Map();
  #stopSweeping: () => void = () => undefined;
  /** Whether the next sweep is further off than usual. */
  #resting = false;
  #lastComplaint = '';
  /** Blobs whose files are missing or damaged. The next registration brings them again. */
  readonly #lostBlobIds = new Set<string>();

  constructor(
    private readonly storage: Storage,
    private readonly clock: Clock,
    private readonly timeouts: Timeouts,
    private readonly onNotice: (message: string) => void,
  ) {
    const { records, blobIds } = storage.load();
    for (const record of records) this.state.apply(record);
    for (const id of blobIds) this.state.blobIds.add(id);
    for (const [id, { graphId }] of this.state.datasets) {
      const lost = this.state.graphs.get(graphId)?.blobIds.filter((blobId) => !this.state.blobIds.has(blobId)) ?? [];
      for (const blobId of lost) this.#lostBlobIds.add(blobId);
      if (lost.length > 0) onNotice(`Dataset id "${id}" has lost a file in the work directory. Register it again`);
    }
    const graceEnds = clock.now() + (RECOVERY_GRACE_FACTOR - 1) * timeouts.readerTimeoutMs;
    for (const id of this.state.readers.keys()) {
      this.#idleSince.set(`reader:${id}`, graceEnds);
      this.state.unheard.add(id);
    }
  }

  commit<Reply>({ changes, reply }: Decision<Reply>): Reply {
    this.record(changes);
    return reply;
  }

  record(changes: Change[]): void {
    if (changes.length > 0) this.storage.write(changes);
    for (const change of changes) this.state.apply(change);
    if (changes.length > 0) this.#wake();
  }

  /** Starts a thing's time to expiry over. */
  touch(kind: 'dataset' | 'name' | 'job' | 'reader' | 'blob', id: string): void {
    this.#idleSince.delete(`${kind}:${id}`);
    this.#wake();
  }

  putBlob(value: object): string {
    const id = native.fingerprint(value);
    if (this.state.blobIds.has(id)) recycleElement(value as Element);
    else this.storage.putBlob(id, value);
    this.#lostBlobIds.delete(id);
    this.state.blobIds.add(id);
    this.touch('blob', id);
    return id;
  }

  readBlob(id: string, use: (value: object) => void): void {
    if (this.#lostBlobIds.has(id))
      throw new FeedError('DATA_LOSS', `The work directory has lost blob ${id}. Register the dataset again`);
    if (!this.state.blobIds.has(id)) throw new FeedError('NOT_FOUND', `The dispatcher has no blob ${id}`);
    try {
      this.storage.readBlob(id, use);
    } catch (error) {
      if (hasCode(error, 'DATA_LOSS')) {
        this.state.blobIds.delete(id);
        this.#lostBlobIds.add(id);
        this.#wake();
      }
      throw error;
    }
  }

  startSweeping(): void {
    this.#sweepAfter(0);
  }

  close(): void {
    this.#resting = false;
    this.#stopSweeping();
    this.storage.close();
  }

  #sweepAfter(restMs: number): void {
    const { readerTimeoutMs, jobTimeoutMs, datasetTimeoutMs } = this.timeouts;
    const intervalMs = Math.max(10, Math.min(1000, Math.min(readerTimeoutMs, jobTimeoutMs, datasetTimeoutMs) / 10));
    this.#stopSweeping();
    this.#resting = restMs > intervalMs;
    if (restMs === Infinity) return;
    this.#stopSweeping = this.clock.after(Math.max(intervalMs, restMs), () => this.#sweepAfter(this.#sweep()));
  }

  #wake(): void {
    if (this.#resting) this.#sweepAfter(0);
  }

  #isNamed(blobId: string): boolean {
    return [...this.state.graphs.values()].some(({ blobIds }) => blobIds.includes(blobId));
  }

  /** Gives how long no other sweep can find anything, unless the store is used. */
  #sweep(): number {
    const now = this.clock.now();
    const { changes, blobIds, idleSince, nextDueAt } = sweep(this.state, this.#idleSince, now, this.timeouts);
    this.#idleSince = idleSince;
    try {
      // Blobs first: on a full disk, they make the room that the write needs.
      for (const id of [...blobIds, ...[...this.#lostBlobIds].filter((lost) => !this.#isNamed(lost))]) {
        this.storage.deleteBlob(id);
        this.state.blobIds.delete(id);
        this.#lostBlobIds.delete(id);
      }
      this.record(changes);
      this.#lastComplaint = '';
    } catch (error) {
      if (messageOf(error) !== this.#lastComplaint) this.onNotice((this.#lastComplaint = messageOf(error)));
      return 0;
    }
    // A change may leave more unused, and a reader disconnects without a word to the store.
    return changes.length > 0 || this.state.connected.size > 0 ? 0 : nextDueAt - now;
  }
}
