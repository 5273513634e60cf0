import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { constants } from 'node:fs';
import { resolve } from 'node:path';
import { ABSENT, Stamper, TICK_MS } from './file-stamps';

/** A file or folder that was read. `scratch` says that it was written during the work, which may also delete it. */
export type FileRead = [path: string, stamp: string, scratch: boolean];

/** The kernel's own files, and installed packages, which are known by their versions. */
const NOT_DATA = /^\/(proc|sys)\/|\/node_modules\//;
/** Only to spare work on a file that is read for every element. */
const MAX_PATHS_REMEMBERED = 4096;

/** The stamp of a file that only workers have. It cannot be checked, so it holds for this run alone. */
const UNSEEN = `unseen ${randomUUID()}`;

const current = new AsyncLocalStorage<FileTrace | undefined>();
let openTraces = 0;
let hooked = false;

type Binding = Partial<Record<string, (...args: unknown[]) => unknown>>;

/** All of node:fs goes through these, however it was imported. Wrapping its exports would miss `const { x } = fs`. */
function hookFileSystem(): void {
  const binding = (process as unknown as { binding(name: string): Binding }).binding('fs');
  const opensToRead = (flags: unknown): boolean => (Number(flags) & (constants.O_WRONLY | constants.O_RDWR)) === 0;
  for (const name of ['open', 'openFileHandle', 'readFileUtf8', 'readdir']) {
    const original = binding[name];
    if (!original) continue;
    binding[name] = function (path, ...rest) {
      if ((typeof path === 'string' || path instanceof Uint8Array) && (name === 'readdir' || opensToRead(rest[0])))
        notePath(Buffer.from(path).toString());
      return original.call(this, path, ...rest);
    };
  }
  hooked = true;
}

/** Finds out which files some work reads, through any `await`. A trace that it was made under hears of them too. */
export class FileTrace {
  readonly parent = current.getStore();
  readonly #stamper = new Stamper();
  readonly #seen = new Set<string>();
  #reads: FileRead[] = [];
  #open = true;

  /** `covered` has those parts of a graph whose files the caller checks for itself. */
  constructor(private readonly covered?: ReadonlySet<object>) {
    if (!hooked) hookFileSystem();
    openTraces++;
  }

  run<T>(work: () => T): T {
    return current.run(this, work);
  }

  /** What has been read since the last call. */
  take(): FileRead[] {
    return this.#reads.splice(0);
  }

  close(): void {
    // While it is on, every promise of the thread costs more.
    if (this.#open && --openTraces === 0) current.disable();
    this.#open = false;
  }

  covers(part: object): boolean {
    return this.covered?.has(part) ?? false;
  }

  notePath(given: string): void {
    if (!this.#open || !this.#isNew(given)) return;
    const { path, stamp, changedMs } = untraced(() => this.#stamper.stamp(given));
    if (!NOT_DATA.test(path)) this.note([[given, stamp, changedMs > this.#stamper.startedMs - TICK_MS]]);
  }

  note(reads: readonly FileRead[]): void {
    for (const read of reads) if (this.#open && this.#isNew(read.join('\0'))) this.#reads.push(read);
    this.parent?.note(reads);
  }

  /** For what a worker has read, as it was there. This machine may have the same file, a copy, or neither. */
  noteRemote(reads: readonly FileRead[]): void {
    this.note(
      reads.map(([path, stamp, scratch]) => {
        const own = untraced(() => this.#stamper.stamp(path));
        if (own.stamp === stamp || scratch || own.changedMs > this.#stamper.startedMs) return [path, stamp, scratch];
        return [path, own.stamp === ABSENT ? UNSEEN : own.stamp, false];
      }),
    );
  }

  #isNew(text: string): boolean {
    if (this.#seen.has(text)) return false;
    if (this.#seen.size === MAX_PATHS_REMEMBERED) this.#seen.clear();
    this.#seen.add(text);
    return true;
  }
}

export const currentTrace = (): FileTrace | undefined => current.getStore();

export const untraced = <T>(work: () => T): T => (openTraces === 0 ? work() : current.run(undefined, work));

/** Reads the files of one part of a graph, which a trace need not hear of if it covers that part. */
export const readingFor = <T>(part: object, work: () => T): T =>
  current.getStore()?.covers(part) ? untraced(work) : work();

/** For a file that native code is about to read. */
export function notePath(path: string): void {
  current.getStore()?.notePath(resolve(path));
}

/** For a result that was kept: the files that it came from count as read again. */
export function noteReads(reads: readonly FileRead[]): void {
  current.getStore()?.note(reads);
}

/** Adds to `reads` the files that some work reads. */
export async function withReads<T>(reads: FileRead[], work: () => Promise<T>): Promise<T> {
  const trace = new FileTrace();
  try {
    return await trace.run(work);
  } finally {
    for (const read of trace.take()) reads.push(read);
    trace.close();
  }
}

/** The path and the present stamp of the first of the files that has changed. */
export function firstChange(reads: readonly FileRead[], stamper = new Stamper()): string | undefined {
  for (const [path, before, scratch] of reads) {
    const stamp = before.startsWith('unseen ') ? UNSEEN : untraced(() => stamper.stamp(path).stamp);
    if (stamp !== before && !(scratch && stamp === ABSENT)) return `${path} ${stamp}`;
  }
  return undefined;
}
