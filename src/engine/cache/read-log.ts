import { randomUUID } from 'node:crypto';
import { nextTurn, turnIsOver } from '../../util/event-loop';
import { ChangeFinder, type FileRead } from '../../util/files/trace';
import type { Values } from './store';

interface Page {
  /** Tells a writer whether it won the page's number. */
  writer: string;
  /** As JSON, which costs less than a nest of many short lists. */
  reads: string;
}

const keyOf = (page: number): string => `reads:${page}`;

/** The files that functions read while a cache was filled. It lies in the cache, and any number may add to it. */
export class ReadLog {
  #pages = 0;

  constructor(private readonly store: Values) {}

  /** The pages that this has not yet given or passed. */
  *unread(): Generator<FileRead[]> {
    for (let page; (page = this.store.get(keyOf(this.#pages)) as Page | undefined); this.#pages++)
      yield JSON.parse(page.reads) as FileRead[];
  }

  /** Gives false if the store is full. */
  append(reads: FileRead[]): boolean {
    if (reads.length === 0) return true;
    const page: Page = { writer: randomUUID(), reads: JSON.stringify(reads) };
    for (;;) {
      const key = keyOf(this.#firstFree());
      if (!this.store.put([[key, page]])) return false;
      if ((this.store.get(key) as Page | undefined)?.writer === page.writer) return true;
    }
  }

  /** The path and the present stamp of the first file that has changed since it was read. */
  async firstChange(onStep: () => void): Promise<string | undefined> {
    const changes = new ChangeFinder();
    for (const reads of this.unread()) {
      changes.check(reads);
      if (turnIsOver()) await nextTurn().then(onStep);
    }
    return changes.first;
  }

  /** Pages have no gaps, so a long log is crossed in strides. */
  #firstFree(): number {
    const isTaken = (page: number): boolean => this.store.get(keyOf(page)) !== undefined;
    while (isTaken(this.#pages)) {
      let stride = 1;
      while (isTaken(this.#pages + 2 * stride - 1)) stride *= 2;
      this.#pages += stride;
    }
    return this.#pages;
  }
}
