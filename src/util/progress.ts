import { isatty } from 'node:tty';
import { isMainThread } from 'node:worker_threads';
import { drawStatusLine, logsInfoAsText } from './notice';
import { printable } from './text';

/** Work that ends sooner shows nothing. */
const DELAY_MS = 1000;
const REDRAW_MS = 100;
const BAR_WIDTH = 24;
const MIN_BAR_WIDTH = 5;

/** Says how many are done, and, where the total is known, what share of it from 0 to 1. */
export type ReportProgress = (count: number, share?: number) => void;

const isWanted = (): boolean =>
  isMainThread &&
  isatty(2) &&
  process.env.TERM !== 'dumb' &&
  !/^(false|no|off|0)$/i.test(process.env.TENSORFEED_PROGRESS ?? '') &&
  logsInfoAsText();

function duration(ms: number): string {
  const seconds = Math.max(1, Math.round(ms / 1000));
  if (seconds < 100) return `${seconds} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 100 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** A line on standard error that is drawn again as work goes on, and erased at its end. Only a terminal sees it. */
export class ProgressLine {
  /** A terminal has one last line, which goes to the work that began first. */
  static readonly #open: ProgressLine[] = [];
  readonly #startedAt = performance.now();
  readonly #timer: NodeJS.Timeout | undefined;
  #drawAt = this.#startedAt + DELAY_MS;
  #count = 0;
  #share: number | undefined;

  /** `noun` is what is counted, in the singular. */
  constructor(
    private readonly label: string,
    private readonly noun: string,
  ) {
    if (!isWanted()) return;
    ProgressLine.#open.push(this);
    this.#timer = setInterval(() => ProgressLine.#drawIfDue(), REDRAW_MS).unref();
  }

  readonly report: ReportProgress = (count, share) => {
    [this.#count, this.#share] = [count, share];
    // Synchronous work gives the timer no turn.
    ProgressLine.#drawIfDue();
  };

  end(): void {
    clearInterval(this.#timer);
    const place = ProgressLine.#open.indexOf(this);
    if (place >= 0) ProgressLine.#open.splice(place, 1);
    if (place === 0) drawStatusLine('');
  }

  static #drawIfDue(): void {
    const line = ProgressLine.#open.at(0);
    if (!line || performance.now() < line.#drawAt) return;
    line.#drawAt = performance.now() + REDRAW_MS;
    // A line that wraps could not be drawn over.
    const width = (process.stderr.columns || 80) - 1;
    drawStatusLine(line.#text(width).slice(0, width));
  }

  #text(width: number): string {
    const [label, elapsed] = [printable(this.label), performance.now() - this.#startedAt];
    const count = `${this.#count.toLocaleString('en')} ${this.noun}${this.#count === 1 ? '' : 's'}`;
    if (this.#share === undefined || !Number.isFinite(this.#share)) return `${label}: ${count}, ${duration(elapsed)}`;
    const share = Math.min(1, this.#share);
    const time = share > 0 && share < 1 ? `${duration((elapsed * (1 - share)) / share)} left` : duration(elapsed);
    const figures = `${Math.floor(100 * share)}% ${count}, ${time}`;
    const room = Math.min(BAR_WIDTH, width - `${label} [] ${figures}`.length);
    const bar = room < MIN_BAR_WIDTH ? '' : `[${'#'.repeat(Math.floor(share * room)).padEnd(room, '-')}] `;
    return `${label} ${bar}${figures}`;
  }
}

/** Shows a line for as long as `work` takes, or the promise that it gives. */
export function withProgress<T>(label: string, noun: string, work: (report: ReportProgress) => T): T {
  const line = new ProgressLine(label, noun);
  let result: T | undefined;
  try {
    result = work(line.report);
    return result instanceof Promise ? (result.finally(() => line.end()) as T) : result;
  } finally {
    if (!(result instanceof Promise)) line.end();
  }
}
