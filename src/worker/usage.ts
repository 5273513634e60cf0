/** Counts who uses each of some things, to find those that no one has used for a whole sweep. */
export class Usage {
  readonly #entries = new Map<string, { users: number; touched: boolean }>();

  /** Gives a function that ends the use. */
  use(key: string): () => void {
    const entry = this.#entries.get(key) ?? { users: 0, touched: true };
    this.#entries.set(key, entry);
    entry.users++;
    return () => {
      entry.users--;
      entry.touched = true;
    };
  }

  /** Starts a sweep, and gives what was idle throughout the last. */
  sweep(): string[] {
    const idle = [...this.#entries.keys()].filter((key) => this.#isIdle(key));
    for (const entry of this.#entries.values()) entry.touched = false;
    return idle;
  }

  /** Forgets a key, unless it has been used since the sweep began. */
  takeIfIdle(key: string): boolean {
    return this.#isIdle(key) && this.#entries.delete(key);
  }

  forget(key: string): void {
    this.#entries.delete(key);
  }

  #isIdle(key: string): boolean {
    const entry = this.#entries.get(key);
    return entry?.users === 0 && !entry.touched;
  }
}
