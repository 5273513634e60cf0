import type * as TarHeader from 'tar/header';
import type * as TarPax from 'tar/pax';

export const TAR_BLOCK_BYTES = 512;

export type Header = Pick<TarHeader.Header, 'type' | 'size' | 'path' | 'cksumValid' | 'nullBlock'>;
/** What earlier headers say of a member. */
export type Extended = TarHeader.HeaderData | undefined;

const [NAME_END, SIZE, MTIME, CHECKSUM, TYPE, PREFIX] = [100, 124, 136, 148, 156, 345];
/** The other numbers, whose first byte says whether they are in base 256. */
const NUMBERS = [100, 108, 116, MTIME, 329, 337];
const [SPACE, SLASH, ZERO, PAX] = Buffer.from(' /0x');
const ONLY_TIMES = /^(?:\d+ [acm]time=[\d.]+\n)*$/;

let library: (typeof TarHeader & typeof TarPax) | undefined;

function tar(): NonNullable<typeof library> {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Most threads never read an archive.
  return (library ??= { ...(require('tar/header') as typeof TarHeader), ...(require('tar/pax') as typeof TarPax) });
}

function sumOf(block: Buffer, start: number, end: number): number {
  let sum = 0;
  for (let at = start; at < end; at++) sum += block[at];
  return sum;
}

/** NaN unless the field has digits, and then a space or a zero byte. */
function octalIn(block: Buffer, start: number, end: number): number {
  let [value, at] = [0, start];
  for (; at < end - 1 && block[at] >= ZERO && block[at] < ZERO + 8; at++) value = 8 * value + block[at] - ZERO;
  return at > start && (block[at] === 0 || block[at] === SPACE) ? value : NaN;
}

/** The sound header of a file with a short name, or of pax records. node-tar would decode all its fields, ten times slower. */
export function plainHeaderOf(block: Buffer): Header | undefined {
  const type = block[TYPE] === ZERO ? 'File' : block[TYPE] === PAX ? 'ExtendedHeader' : undefined;
  let length = 0;
  while (length < NAME_END && block[length] !== 0) length++;
  if (!type || length === 0 || block[length - 1] === SLASH || NUMBERS.some((at) => block[at] >= 0x80)) return undefined;
  if (sumOf(block, length, NAME_END) + sumOf(block, PREFIX, TAR_BLOCK_BYTES) > 0) return undefined;
  const sum = sumOf(block, 0, CHECKSUM) + (TYPE - CHECKSUM) * SPACE + sumOf(block, TYPE, PREFIX);
  const size = octalIn(block, SIZE, MTIME);
  if (sum !== octalIn(block, CHECKSUM, TYPE) || Number.isNaN(size)) return undefined;
  return { type, size, path: block.toString('utf8', 0, length), cksumValid: true, nullBlock: false };
}

export function headerOf(block: Buffer, extended: Extended): Header | undefined {
  try {
    return (extended ? undefined : plainHeaderOf(block)) ?? new (tar().Header)(block, 0, extended);
  } catch {
    return undefined;
  }
}

/** Python gives each member a record of its time, which says nothing of its name or size. */
export const withPax = (extended: Extended, text: string): Extended =>
  ONLY_TIMES.test(text) ? extended : tar().Pax.parse(text, extended);
