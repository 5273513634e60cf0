import { NDArray } from '../../element/ndarray';
import type { WorkerFrame } from '../../rpc/protocol';
import { Scope, throwIfCancelled } from '../../util/signals';
import type { ChunkMaker } from '../orders';
import type { Chunk, ChunkStore } from './chunk-store';

export interface HeldChunk extends Chunk {
  readonly first: number;
  /** What each reader is told of it. */
  readonly frame: WorkerFrame;
  /** The readers that have had it. */
  readonly seenBy: Set<string>;
}

/** Starts making rows from `first` on. */
export type StartMaker = (first: number, signal: AbortSignal) => Promise<ChunkMaker>;

interface Cursor {
  row: number;
  maker: Promise<ChunkMaker>;
  scope: Scope;
  /** Gives the frame that says why it has failed, if it has. */
  making?: Promise<WorkerFrame | undefined>;
}

export interface HeldRowsOwner {
  /** How many readers are expected to come for each chunk. */
  readers(): number;
  onEmpty(): void;
}

/** The rows of one pure piece of work. All readers that ask for them share the chunks, and the making of each. */
export class HeldRows {
  readonly #chunks = new Set<HeldChunk>();
  /** The longest unused comes first. */
  readonly #cursors = new Set<Cursor>();
  #calls = 0;

  constructor(
    private readonly store: ChunkStore,
    private readonly owner: HeldRowsOwner,
  ) {}

  /** Counts a call, until the result is called. */
  open(): () => void {
    this.#calls++;
    return () => {
      this.#calls--;
      this.#tidy();
    };
  }

  /** The chunk that has `row` or, after the last row, one that says so. Otherwise the frame that says why there is none. */
  async chunkAt(row: number, bytes: number, start: StartMaker, signal: AbortSignal): Promise<HeldChunk | WorkerFrame> {
    for (;;) {
      throwIfCancelled(signal);
      for (const chunk of this.#chunks) {
        const end = chunk.first + chunk.length;
        if (chunk.first <= row && (row < end || (chunk.length === 0 && chunk.frame.end))) return chunk;
      }
      const cursor = this.#cursorFor(row, start);
      const failure = await (cursor.making ??= this.#make(cursor, bytes));
      if (failure) return failure;
    }
  }

  /** One that is behind gets there sooner than a new one, which would have to skip as far. */
  #cursorFor(row: number, start: StartMaker): Cursor {
    let cursor: Cursor | undefined;
    for (const other of this.#cursors) if (other.row <= row && other.row >= (cursor?.row ?? 0)) cursor = other;
    if (!cursor) {
      const scope = new Scope();
      cursor = { row, maker: start(row, scope.signal), scope };
    }
    this.#cursors.delete(cursor);
    this.#cursors.add(cursor);
    return cursor;
  }

  async #make(cursor: Cursor, bytes: number): Promise<WorkerFrame | undefined> {
    const key = this.store.newKey();
    let goesOn = false;
    try {
      const { error, missing, ...frame } = await (await cursor.maker).next(key, bytes);
      const { held, end } = frame;
      // Crossing a thread leaves an array its fields, and not its class.
      if (held?.labels) held.labels = new NDArray('uint32', [held.length], held.labels.data);
      if (held ?? end) this.#add(key, cursor.row, frame);
      cursor.row += held?.length ?? 0;
      goesOn = !(error ?? missing ?? end);
      // Those who wait get the rows before a failure first, and then meet it again.
      return (held ?? end ?? goesOn) ? undefined : { ...frame, error, missing };
    } catch (error) {
      this.store.free(key);
      throw error;
    } finally {
      cursor.making = undefined;
      if (!goesOn) this.#end(cursor);
      this.#tidy();
    }
  }

  #add(key: string, first: number, frame: WorkerFrame): void {
    const { length = 0, bytes = 0 } = frame.held ?? {};
    const seenBy = new Set<string>();
    const chunk: HeldChunk = {
      ...{ key, first, length, bytes, frame, seenBy },
      awaited: () => seenBy.size < this.owner.readers(),
      onDropped: () => {
        this.#chunks.delete(chunk);
        this.#tidy();
      },
    };
    this.#chunks.add(chunk);
    this.store.add(chunk);
    if (this.#calls === 0 && !chunk.awaited()) this.store.drop(chunk);
  }

  #end(cursor: Cursor): void {
    this.#cursors.delete(cursor);
    cursor.scope.close();
  }

  #tidy(): void {
    for (const cursor of this.#cursors)
      if (this.#cursors.size > this.#calls && (this.#calls === 0 || !cursor.making)) this.#end(cursor);
    if (this.#calls === 0 && this.#chunks.size === 0) this.owner.onEmpty();
  }
}
