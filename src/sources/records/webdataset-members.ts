import { describe, hasCode, refuse } from '../../errors';
import { notice } from '../../util/notice';
import { openFrozen } from '../frozen';
import { readBytes } from '../storage';
import type { ByteStream } from '../streams';
import { Cursor } from './cursor';
import type { RecordFiles } from './format';
import { isSeekable, openContent } from './read';
import { type Member, memberAt } from './tar';
import { TAR_BLOCK_BYTES } from './tar-header';

// Which sample each member of an archive belongs to, and the checks that none is lost or parted from its sample.

const HIDDEN_FOLDER = /(^|\/)(\.[^./][^/]*|__MACOSX|__\w+__)\//;
/** What tools leave behind is never data. */
const TOOL_FOLDER =
  /(^|\/)(__MACOSX|__pycache__|\.(git|svn|hg|ipynb_checkpoints|AppleDouble|Trash[^/]*|Spotlight-V100|fseventsd))\//;
/** Samples may differ in their fields in countless ways. */
const MAX_KEPT_KINDS = 256;
const MAX_KEPT_KEYS = 1 << 21;

/** A sample is a run of members whose names agree up to the first dot. Hidden files belong to none. */
export function partsOf({ path }: Member, hidden = false): { key: string; field: string } | undefined {
  const match = /^(?:\.\/)*((?:.*\/)?[^./]+)\.([^/]+)$/s.exec(path ?? '');
  return match && !(hidden ? TOOL_FOLDER : HIDDEN_FOLDER).test(match[1])
    ? { key: match[1], field: match[2].toLowerCase() }
    : undefined;
}

/** Reads at offsets that never fall. */
function forwardReader(stream: ByteStream): (offset: number, length: number) => Buffer {
  const cursor = new Cursor(stream, 0);
  return (offset, length) => {
    do cursor.pass(Math.min(cursor.bytes.length, offset - cursor.offset));
    while (cursor.offset < offset && cursor.more());
    cursor.reach(length);
    return cursor.bytes.subarray(0, length);
  };
}

/** The members of an archive up to any damage, which is for the iteration to report. */
function* membersOf(source: RecordFiles, file: number): Generator<Member> {
  const reader = openFrozen(source.files[file]);
  const stream = isSeekable(source, file) ? undefined : openContent(source, file, reader);
  const read = stream ? forwardReader(stream) : (offset: number, length: number) => readBytes(reader, offset, length);
  try {
    for (let at = 0; ;) {
      const member = memberAt(read, at);
      if (member === 'short' || member === 'damaged') return;
      if (member !== 'end') yield member;
      at = member === 'end' ? at + TAR_BLOCK_BYTES : member.end;
    }
  } catch (error) {
    if (!hasCode(error, 'DATA_LOSS')) throw error;
  } finally {
    stream?.close();
    reader.close();
  }
}

/** As when an archive was made of ~/.cache/data. */
export function hasOnlyHidden(source: RecordFiles, file: number): boolean {
  let found = false;
  for (const member of membersOf(source, file)) {
    if (partsOf(member)) return false;
    found ||= partsOf(member, true) !== undefined;
  }
  return found;
}

const noticed = new WeakSet<RecordFiles['files']>();

/** The members that belong to no sample, where that may not be meant. */
export class LeftOut {
  #hidden: string | undefined;
  #nameless: string | undefined;

  constructor(
    private readonly source: RecordFiles,
    private readonly file: number,
    private readonly hidden: boolean | undefined,
  ) {}

  add(member: Member): void {
    const { path } = member;
    if (path === undefined || TOOL_FOLDER.test(path)) return;
    if (!partsOf(member, true)) this.#nameless ??= /(^|\/)[^./]+$/.test(path) ? path : undefined;
    else if (this.hidden === undefined) this.#hidden ??= path;
  }

  /** `areAll` says that the archive has no other members. */
  report(areAll: boolean): void {
    const { files } = this.source;
    const { path } = files[this.file];
    if (this.#hidden !== undefined) {
      const account =
        `in hidden folders, such as ${describe(this.#hidden)}. ` +
        'Pass hidden: true to read them, or hidden: false to leave them out';
      if (areAll) refuse(`All samples of ${path} are ${account}`);
      if (!noticed.has(files)) notice(`webDataset() leaves out the members of ${path} that are ${account}`);
      noticed.add(files);
    } else if (areAll && this.#nameless !== undefined) {
      refuse(
        `${path} has no sample, as members such as ${describe(this.#nameless)} have no extension. Name them as in 1.jpg`,
      );
    }
  }
}

const kindOf = (fields: string[]): string => fields.toSorted().join('/');

/** Refuses an archive in which a key comes again with other fields. Gives the sets of fields that its samples have. */
function searchForParted(source: RecordFiles, file: number, hidden: boolean | undefined): Set<string> {
  const kinds = new Map<string, string[]>();
  const earlier = new Map<string, string[]>();
  const close = (key: string, own: string[]): void => {
    const fields = kinds.get(kindOf(own)) ?? own;
    kinds.set(kindOf(own), fields);
    // Archives that lie end to end may each have a sample of this name.
    const others = earlier.get(key);
    if (others?.every((field) => !fields.includes(field))) {
      refuse(
        `The members of a sample must be next to each other, but ${source.files[file].path} has others between ` +
          `${describe(`${key}.${others[0]}`)} and ${describe(`${key}.${own[0]}`)}. Make it again with tar --sort=name`,
      );
    }
    if (earlier.size < MAX_KEPT_KEYS) earlier.set(key, fields);
  };
  let open: { key: string; fields: string[] } | undefined;
  for (const member of membersOf(source, file)) {
    const parts = partsOf(member, hidden);
    if (!parts) continue;
    if (open && open.key !== parts.key) close(open.key, open.fields);
    if (open?.key !== parts.key) open = { key: parts.key, fields: [] };
    open.fields.push(parts.field);
  }
  if (open) close(open.key, open.fields);
  return new Set(kinds.keys());
}

/** What the samples so far have shown. */
class History {
  readonly searched = new Set<number>();
  /** Each set of fields, and whether another has none of them, so that the two could be parts of one sample. */
  readonly #kinds = new Map<string, { fields: string[]; mayBePart: boolean }>();

  add(kind: string): void {
    if (this.#kinds.has(kind) || this.#kinds.size >= MAX_KEPT_KINDS) return;
    const own = { fields: kind.split('/'), mayBePart: false };
    for (const other of this.#kinds.values())
      if (!other.fields.some((field) => own.fields.includes(field))) own.mayBePart = other.mayBePart = true;
    this.#kinds.set(kind, own);
  }

  doubts(kind: string): boolean {
    return this.#kinds.get(kind)?.mayBePart ?? this.#kinds.size > 0;
  }
}

const histories = new WeakMap<RecordFiles['files'], History>();

/**
 * The parts of a sample may lie in different splits, but they differ in their fields. So an archive is searched, once,
 * when a sample's fields are new or may be such a part. The check takes them with a slash before each.
 */
export function orderCheck(source: RecordFiles, hidden: boolean | undefined): (fields: string, file: number) => void {
  const history = histories.get(source.files) ?? new History();
  histories.set(source.files, history);
  let last = { fields: '', file: -1 };
  return (fields, file) => {
    if ((fields === last.fields && file === last.file) || history.searched.has(file)) return;
    const kind = kindOf(fields.split('/').slice(1));
    if (history.doubts(kind)) {
      for (const found of searchForParted(source, file, hidden)) history.add(found);
      history.searched.add(file);
    }
    history.add(kind);
    last = { fields, file };
  };
}
