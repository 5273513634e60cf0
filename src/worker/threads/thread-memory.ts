import { readFileSync } from 'node:fs';
import { native } from '../../native/addon';

/** The process's memory, and who had touched new pages, at one moment. */
export interface MemorySample {
  bytes: number;
  ownFaults: number;
  allFaults: number;
}

function pageFaultsOf(systemId: number): number | undefined {
  try {
    const stat = readFileSync(`/proc/self/task/${systemId}/stat`, 'latin1');
    return Number(stat.slice(stat.lastIndexOf(')') + 2).split(' ')[7]);
  } catch {
    return undefined;
  }
}

/** The pages of readers' memory that this process has written to. */
function sharedBytes(): number {
  try {
    return 1024 * Number(/RssShmem:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'latin1'))?.[1] ?? 0);
  } catch {
    return 0;
  }
}

/**
 * Estimates the memory that a held thread has taken, since it cannot be asked. The system measures only the whole
 * process, so its growth is shared out by each thread's page faults. Without those counts, each is given all of it.
 */
export class MemoryMeter {
  /** The main thread may be a trainer's. A thread that is being ended stays here, as it may still be filling memory. */
  readonly #faults = new Map([[process.pid, 0]]);
  #allFaults = 0;
  #bytes = 0;

  sample(systemIds: number[]): void {
    for (const id of new Set([...systemIds, ...this.#faults.keys()])) {
      const faults = pageFaultsOf(id);
      if (faults === undefined) this.#faults.delete(id);
      else {
        this.#allFaults += faults - (this.#faults.get(id) ?? 0);
        this.#faults.set(id, faults);
      }
    }
    // Elements and constants have bounds of their own.
    const { liveBytes, idleBytes } = native.poolStats();
    this.#bytes = process.memoryUsage.rss() - liveBytes - idleBytes - sharedBytes();
  }

  sampleOf(systemId: number): MemorySample {
    return { bytes: this.#bytes, ownFaults: this.#faults.get(systemId) ?? 0, allFaults: this.#allFaults };
  }

  bytesSince(before: MemorySample, systemId: number): number {
    const now = this.sampleOf(systemId);
    const allFaults = Math.max(1, now.allFaults - before.allFaults);
    const share = this.#faults.has(systemId) ? (now.ownFaults - before.ownFaults) / allFaults : 1;
    return (now.bytes - before.bytes) * share;
  }
}
