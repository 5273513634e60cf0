const REDRAW_MS = 100;
const BAR_WIDTH = 24;

/** A line on standard error that is drawn again as work goes on. It shows nothing unless that is a terminal. */
export class ProgressLine {
  readonly #startedAt = performance.now();
  #drawnAt = -Infinity;

  constructor(private readonly label: string) {}

  /** `share` is from 0 to 1, where it is known. */
  show(detail: string, share?: number): void {
    const now = performance.now();
    if (!process.stderr.isTTY || now - this.#drawnAt < REDRAW_MS) return;
    this.#drawnAt = now;
    const bar =
      share === undefined
        ? ''
        : ` [${'#'.repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH, '-')}] ${Math.floor(100 * share)}%`;
    const line = `${this.label}${bar} ${detail}, ${Math.round((now - this.#startedAt) / 1000)} s`;
    // A line that wraps could not be drawn over.
    process.stderr.write(`\r\x1b[K${line.slice(0, (process.stderr.columns || Infinity) - 1)}`);
  }

  /** Leaves the last state on its own line. */
  end(detail: string, share?: number): void {
    this.#drawnAt = -Infinity;
    this.show(detail, share);
    if (process.stderr.isTTY) process.stderr.write('\n');
  }
}
