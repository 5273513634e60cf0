import { type Extended, headerOf, TAR_BLOCK_BYTES, withPax } from './tar-header';

const MAX_NAME_BYTES = 1 << 20;
/** Where GNU's header of a sparse file, and each block that continues it, says that another follows. */
const [HEADER_CONTINUES, BLOCK_CONTINUES] = [482, 504];

export interface Member {
  /** Left out unless it is a file or a link. */
  path?: string;
  isLink: boolean;
  /** Its data lacks its runs of zeros. */
  isSparse: boolean;
  dataStart: number;
  dataEnd: number;
  /** Where the next member begins. */
  end: number;
}

/** `short` says that the bytes end too soon, and `end` that the block is one of zeros. */
export type NoMember = 'end' | 'short' | 'damaged';

/** The member whose headers begin at `start`. `read` gives fewer bytes than asked only at the end. */
export function memberAt(read: (offset: number, length: number) => Buffer, start: number): Member | NoMember {
  let extended: Extended;
  let sparse: { name?: string } | undefined;
  for (let at = start; ;) {
    const block = read(at, TAR_BLOCK_BYTES);
    if (block.length < TAR_BLOCK_BYTES) return 'short';
    const header = headerOf(block, extended);
    if (header?.nullBlock && at === start) return 'end';
    const { size = 0, type } = header ?? {};
    if (!header?.cksumValid || !Number.isSafeInteger(size) || size < 0) return 'damaged';
    let dataStart = at + TAR_BLOCK_BYTES;
    if (type === 'SparseFile') {
      sparse = {};
      for (let continues = block[HEADER_CONTINUES]; continues; dataStart += TAR_BLOCK_BYTES) {
        if (dataStart - start > 2 * MAX_NAME_BYTES) return 'damaged';
        continues = read(dataStart, TAR_BLOCK_BYTES)[BLOCK_CONTINUES];
      }
    }
    at = dataStart + Math.ceil(size / TAR_BLOCK_BYTES) * TAR_BLOCK_BYTES;
    const isPax = type === 'ExtendedHeader' || type === 'OldExtendedHeader';
    if (isPax || type === 'NextFileHasLongPath') {
      if (size > MAX_NAME_BYTES || at - start > 2 * MAX_NAME_BYTES) return 'damaged';
      const text = read(dataStart, size).toString();
      if (isPax && /^\d+ GNU\.sparse\./m.test(text)) sparse = { name: /^\d+ GNU\.sparse\.name=(.*)/m.exec(text)?.[1] };
      extended = isPax ? withPax(extended, text) : { ...extended, path: text.replace(/\0+$/, '') };
    } else {
      const isLink = type === 'Link' || type === 'SymbolicLink';
      const isSparse = sparse !== undefined;
      const named = isLink || isSparse || type === 'File' || type === 'OldFile' || type === 'ContiguousFile';
      const path = named ? String(sparse?.name ?? extended?.path ?? header.path) : undefined;
      return { path, isLink, isSparse, dataStart, dataEnd: dataStart + size, end: at };
    }
  }
}
