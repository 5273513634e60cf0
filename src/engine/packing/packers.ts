// Decides, from their lengths alone, which documents share a row.
import { mix } from '../random/keys';
import { shuffledPlaces } from '../random/permutation';

/** Documents by their numbers. The first begins after `skip` tokens, and the last may be cut by the row's end. */
export interface Row {
  documents: number[];
  skip: number;
}

export interface Packer {
  /** How many tokens of the first document that waits are in rows already. */
  readonly skip: number;
  /** The number of that document, if there is one. */
  readonly first: number | undefined;
  /** Adds to `rows` those that this document completes. */
  add(document: number, tokens: number, rows: Row[]): void;
  end(rows: Row[]): void;
}

/** Lays documents end to end. */
export class Concatenating implements Packer {
  #documents: number[] = [];
  #filled = 0;

  constructor(
    private readonly length: number,
    public skip: number,
  ) {}

  get first(): number | undefined {
    return this.#documents.at(0);
  }

  add(document: number, tokens: number, rows: Row[]): void {
    for (let used = this.#documents.length === 0 ? this.skip : 0; used < tokens;) {
      if (this.#documents.push(document) === 1) this.skip = used;
      const count = Math.min(tokens - used, this.length - this.#filled);
      used += count;
      if ((this.#filled += count) === this.length) this.end(rows);
    }
  }

  end(rows: Row[]): void {
    if (this.#documents.length > 0) rows.push({ documents: this.#documents, skip: this.skip });
    [this.#documents, this.#filled, this.skip] = [[], 0, 0];
  }
}

/** A window leaves about one row part empty, and a resume packs one window again. Orders depend on it. */
const WINDOW_ROWS = 128;

/** The tokens of a document that fill rows of their own, if it is longer than one. */
export const inOwnRows = (tokens: number, length: number): number => tokens - (tokens % length);

/** Best fit decreasing, on windows of documents. */
export class BestFitting implements Packer {
  readonly skip = 0;
  #waiting: { document: number; tokens: number }[] = [];
  #tokens = 0;

  constructor(private readonly length: number) {}

  get first(): number | undefined {
    return this.#waiting.at(0)?.document;
  }

  add(document: number, tokens: number, rows: Row[]): void {
    this.#waiting.push({ document, tokens });
    if ((this.#tokens += tokens) >= WINDOW_ROWS * this.length) this.end(rows);
  }

  end(rows: Row[]): void {
    const { length, first = 0 } = this;
    // A long document's own rows stay together, so that it is fetched once.
    const runs: Row[][] = [];
    const open: { row: Row; room: number }[] = [];
    for (const { document, tokens } of this.#waiting.sort((a, b) => (b.tokens % length) - (a.tokens % length))) {
      const [skip, rest] = [inOwnRows(tokens, length), tokens % length];
      if (skip > 0)
        runs.push(Array.from({ length: skip / length }, (_, at) => ({ documents: [document], skip: at * length })));
      if (rest === 0) continue;
      let best: (typeof open)[number] | undefined;
      for (const bin of open) if (bin.room >= rest && bin.room < (best?.room ?? Infinity)) best = bin;
      if (!best) {
        open.push((best = { row: { documents: [], skip }, room: length }));
        runs.push([best.row]);
      }
      best.row.documents.push(document);
      if ((best.room -= rest) === 0) open.splice(open.indexOf(best), 1);
    }
    // They were made from the longest documents down, and a batch should have all kinds.
    for (const at of shuffledPlaces(runs.length, mix(first, runs.length))) for (const row of runs[at]) rows.push(row);
    [this.#waiting, this.#tokens] = [[], 0];
  }
}
