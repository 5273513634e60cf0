import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { constants, existsSync } from 'node:fs';
import { ABSENT, Stamper, TICK_MS } from './stamps';

/** A file or folder that was read. `scratch` says that it was written during the work, which may also delete it. */
export type FileRead = [path: string, stamp: string, scratch: boolean];

/** The kernel's own files, and installed packages, which are known by their versions. */
const NOT_DATA = /^\/(proc|sys)\/|\/node_modules\//;
/** Only to spare work on a file that is read for every element. */
const MAX_PATHS_REMEMBERED = 4096;

/** The stamp of a file that only workers have. It cannot be checked, so it holds for this run alone. */
const UNSEEN = `unseen ${randomUUID()}`;

/** The stamp of a file that was only looked for, and found. */
const PRESENT = 'present';
/** The stamp of a file that the work writes anew for each element, as the output of a tool. It is no input. */
const REWRITTEN = 'rewritten';
/** Fewer could be a user's edits. */
const MIN_REWRITES = 3;

const current = new AsyncLocalStorage<FileTrace | undefined>();
let openTraces = 0;
let hooked = false;

type Binding = Partial<Record<string, (...args: unknown[]) => unknown>>;

const opensToRead = (flags: unknown): boolean => (Number(flags) & (constants.O_WRONLY | constants.O_RDWR)) === 0;
type Note = (trace: FileTrace, path: string, second: unknown) => void;
const opening: Note = (trace, path, flags) => {
  if (opensToRead(flags)) trace.notePath(path);
};
const looking: Note = (trace, path) => trace.notePresence(path);

/** All of node:fs goes through these, however it was imported. Wrapping its exports would miss `const { x } = fs`. */
const BINDINGS: Record<string, Note> = {
  open: opening,
  openFileHandle: opening,
  readFileUtf8: opening,
  readdir: (trace, path) => trace.notePath(path),
  existsSync: looking,
  access: looking,
  stat: looking,
};

function hookFileSystem(): void {
  const binding = (process as unknown as { binding(name: string): Binding }).binding('fs');
  for (const [name, note] of Object.entries(BINDINGS)) {
    const original = binding[name];
    if (!original) continue;
    binding[name] = function (path, ...rest) {
      const trace = current.getStore();
      if (trace && (typeof path === 'string' || path instanceof Uint8Array))
        note(trace, Buffer.from(path).toString(), rest[0]);
      return original.call(this, path, ...rest);
    };
  }
  hooked = true;
}

/** Tells the files that some work writes again and again from its inputs. */
export class Rewrites {
  readonly #stamps = new Map<string, Set<string>>();

  watches(path: string): boolean {
    return this.#stamps.has(path);
  }

  label(read: FileRead): FileRead {
    const [path, stamp, scratch] = read;
    if (!scratch || stamp === PRESENT) return read;
    if (this.#stamps.size === MAX_PATHS_REMEMBERED) this.#stamps.clear();
    const stamps = this.#stamps.get(path) ?? new Set();
    if (stamps.size < MIN_REWRITES) this.#stamps.set(path, stamps.add(stamp));
    return stamps.size === MIN_REWRITES ? [path, REWRITTEN, true] : read;
  }
}

/** Finds out which files some work reads, through any `await`. A trace that it was made under hears of them too. */
export class FileTrace {
  readonly parent = current.getStore();
  readonly #stamper = new Stamper();
  readonly #seen = new Set<string>();
  readonly #rewrites = new Rewrites();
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
    if (!this.#open || !(this.#isNew(given) || this.#rewrites.watches(given))) return;
    const { path, stamp, changedMs } = untraced(() => this.#stamper.stamp(given));
    if (!NOT_DATA.test(path)) this.note([[given, stamp, this.#isScratch(changedMs)]]);
  }

  notePresence(path: string): void {
    if (!this.#open || NOT_DATA.test(path) || !this.#isNew(`${path}\0`)) return;
    const { stamp, changedMs } = untraced(() => this.#stamper.stamp(path, false));
    this.note([[path, stamp === ABSENT ? ABSENT : PRESENT, this.#isScratch(changedMs)]]);
  }

  note(reads: readonly FileRead[]): void {
    for (const read of this.#open ? reads.map((one) => this.#rewrites.label(one)) : [])
      if (this.#isNew(read.join('\0'))) this.#reads.push(read);
    this.parent?.note(reads);
  }

  /** For what a worker has read, as it was there. This machine may have the same file, a copy, or neither. */
  noteRemote(reads: readonly FileRead[]): void {
    this.note(
      reads.map(([path, stamp, scratch]) => {
        const own = untraced(() => this.#stamper.stamp(path, stamp !== PRESENT));
        if (stamp === PRESENT && own.stamp !== ABSENT) own.stamp = PRESENT;
        if (own.stamp === stamp || scratch || own.changedMs > this.#stamper.startedMs) return [path, stamp, scratch];
        return [path, own.stamp === ABSENT ? UNSEEN : own.stamp, false];
      }),
    );
  }

  #isScratch(changedMs: number): boolean {
    return changedMs > this.#stamper.startedMs - TICK_MS;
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
  current.getStore()?.notePath(path);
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

function stampNow([path, before]: FileRead, stamper: Stamper): string {
  if (before.startsWith('unseen ')) return UNSEEN;
  if (before === PRESENT) return existsSync(path) ? PRESENT : ABSENT;
  return stamper.stamp(path).stamp;
}

/** Finds which of the files that were read have changed since. */
export class ChangeFinder {
  readonly #stamper = new Stamper();
  readonly #changes = new Map<string, string>();
  readonly #rewritten = new Set<string>();

  check(reads: readonly FileRead[]): this {
    for (const read of reads) {
      const [path, before, scratch] = read;
      if (before === REWRITTEN) this.#rewritten.add(path);
      const stamp = untraced(() => stampNow(read, this.#stamper));
      if (stamp !== before && !(scratch && stamp === ABSENT)) this.#changes.set(path, stamp);
    }
    return this;
  }

  get paths(): string[] {
    return [...this.#changes.keys()].filter((path) => !this.#rewritten.has(path));
  }

  /** The path and the present stamp of the first. */
  get first(): string | undefined {
    const path = this.paths.at(0);
    return path && `${path} ${this.#changes.get(path) ?? ''}`;
  }
}

export const firstChange = (reads: readonly FileRead[]): string | undefined => new ChangeFinder().check(reads).first;
