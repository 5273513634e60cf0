// Decides how each field is shown, and shares the page's room among them.
import type { Leaf } from '../../element/types';
import { shortened } from '../../util/text';
import { type FieldType, typeOfField } from '../field-type';
import type { Fields } from './examples';
import type { Hints } from './hints';
import { isEncodedImage } from './image-layout';
import { meaningsOf } from './meanings';
import { type Gallery, imagesIn, type Picture, picturesOf } from './pictures';
import type { Sample } from './sample';
import { type Statistics, statisticsOf } from './statistics';
import { formatField } from './values';

const MAX_FIELDS = 200;
const MAX_SHOWN_FIELDS = 64;
const MAX_IMAGE_FIELDS = 8;
/** Of a clip or a list of images. */
const MAX_FRAMES = 4;
const SEQUENCE_NAME = /token|ids$|position|attention/i;
const MAX_SIDE = 256;
/** In base64, were every picture noise with four channels. */
const PICTURE_BYTES = 12e6;
const DECODING_MS = 20_000;
const CHARACTERS = { page: 500_000, least: 16, most: 1200, caption: 160, numbersUnderWords: 240 };

/** One field of one example. It is empty where the example lacks the field. */
export interface Cell {
  pictures?: Picture[];
  /** What the values stand for. */
  words?: string;
  values?: string;
}

export interface Column extends FieldType {
  name: string;
  /** Of all the elements that were read. */
  statistics: Statistics;
  /** How many of those lack the field. */
  absent: number;
  /** How it is shown, where that is not as it is. */
  description?: string;
  /** One for each example, unless the page has no room for the field. */
  cells?: Cell[];
}

const leavesOf = (all: Fields[], name: string): Leaf[] => all.flatMap((fields) => fields.get(name) ?? []);

function namesOf(elements: Fields[]): string[] {
  const names = new Set<string>();
  for (const fields of elements) for (const name of fields.keys()) names.add(name);
  return [...names];
}

function describe(elements: Fields[], name: string): Column {
  const leaves = leavesOf(elements, name);
  // A list that is empty has no leaves.
  const absent = name.includes('[]') ? 0 : elements.filter((fields) => !fields.has(name)).length;
  // The range of a file's bytes says nothing.
  const statistics = statisticsOf(leaves.filter((leaf) => !isEncodedImage(leaf)));
  return { name, ...typeOfField(leaves), statistics, absent };
}

async function withText(column: Column, examples: Fields[], room: number, hints: Hints): Promise<Column> {
  const { name } = column;
  const all = examples.map((fields) => fields.get(name));
  const valuesOf = (leaves: Leaf[] | undefined, most = room): string | undefined =>
    leaves && formatField(name, leaves, most);
  for (const meaning of name.includes('[]') ? [] : meaningsOf(name, hints)) {
    const words: (string | undefined)[] = [];
    for (const leaves of all) words.push(leaves && (await meaning.wordsFor(leaves[0], room)));
    if (words.every((text) => text === undefined)) continue;
    const cells = words.map((text, at): Cell => {
      if (text === undefined) return { values: valuesOf(all[at]) };
      const values = meaning.replaces ? undefined : valuesOf(all[at], Math.min(room, CHARACTERS.numbersUnderWords));
      return { words: shortened(text, room), values };
    });
    return { ...column, description: meaning.description, cells };
  }
  return { ...column, cells: all.map((leaves) => ({ values: valuesOf(leaves) })) };
}

function galleryOf(
  { name, dtype, shape, statistics }: Column,
  examples: Fields[],
): (Gallery & { isCut: boolean }) | undefined {
  // Rows of tokens have the shape of a grey image.
  if (/int(32|64)/.test(dtype) && shape?.length === 2 && (SEQUENCE_NAME.test(name) || Number(statistics.max) > 255))
    return undefined;
  const found = examples.map((fields) => imagesIn(fields.get(name) ?? [], MAX_FRAMES + 1));
  if (found.every((own) => own.length === 0)) return undefined;
  const isCut = found.some((own) => own.length > MAX_FRAMES);
  return { field: name, statistics, images: found.map((own) => own.slice(0, MAX_FRAMES)), isCut };
}

/** The first fields, and how many there are in all. */
export async function columnsOf(
  { elements, examples }: Sample,
  hints: Hints,
): Promise<{ columns: Column[]; fieldCount: number }> {
  const names = namesOf(elements);
  const described = names.slice(0, MAX_FIELDS).map((name) => describe(elements, name));
  const shown = described.slice(0, MAX_SHOWN_FIELDS);
  const galleries = shown.flatMap((column) => galleryOf(column, examples) ?? []).slice(0, MAX_IMAGE_FIELDS);

  const imageCount = galleries.flatMap(({ images }) => images.flat()).length;
  const side = Math.min(MAX_SIDE, Math.floor(Math.sqrt((PICTURE_BYTES * 3) / 4 / 4 / imageCount)));
  const deadline = performance.now() + DECODING_MS;
  const share = Math.floor(CHARACTERS.page / (shown.length * examples.length));
  const room = Math.max(CHARACTERS.least, Math.min(share, imageCount > 0 ? CHARACTERS.caption : CHARACTERS.most));

  const columns: Column[] = [];
  for (const column of shown) {
    const gallery = galleries.find(({ field }) => field === column.name);
    if (!gallery) {
      columns.push(await withText(column, examples, room, hints));
      continue;
    }
    const { pictures, description } = await picturesOf(gallery, { side, deadline }, hints);
    const cells = pictures.map((own, at): Cell => {
      const leaves = examples[at].get(column.name);
      return own.length > 0 ? { pictures: own } : { values: leaves && formatField(column.name, leaves, room) };
    });
    const cut = gallery.isCut ? `. Only the first ${MAX_FRAMES} of each example are shown` : '';
    columns.push({ ...column, description: description + cut, cells });
  }
  return { columns: [...columns, ...described.slice(shown.length)], fieldCount: names.length };
}
