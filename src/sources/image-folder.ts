import { existsSync, readdirSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { allocate } from '../element/memory';
import { NDArray } from '../element/ndarray';
import type { Element } from '../element/types';
import { FeedError } from '../errors';
import { Constant } from '../graph/constant';
import type { ImageList } from '../graph/file-args';
import type { FrozenFile, NodeOf } from '../graph/node';
import { objectAt } from '../storage/listing';
import { readingFor } from '../util/files/trace';
import { notice } from '../util/notice';
import { isUrl, withoutQuery } from '../util/urls';
import type { Range } from './ahead';
import { freezeListing, sizesOf, withFrozen } from './frozen';
import { absolute, expandPaths, filesUnder, glob, isFolder, type Paths, patternsOf } from './paths';
import type { Source } from './source';

/** Also kinds that decodeImage() lacks: leaving those out would lose examples in silence. */
const IMAGE_NAME = /\.(jpe?g|jpe|jfif|png|gif|bmp|webp|tiff?|avif|hei[cf]|jxl|jp2|p[bgp]m)$/i;
/** What file managers, archivers and network drives leave behind. */
const STRAY_NAME = /^(\.|__MACOSX$|@eaDir$|\$RECYCLE\.BIN$|__pycache__$)/;
const MAX_IMAGE_BYTES = 1 << 30;
const OWNER = 'imageFolder()';

export interface ImageFolderOptions {
  /** The folders to read, in the order of their labels. Default: all, sorted by name. */
  classes?: readonly string[];
  /** Adds the field `path`. Default: false. */
  withPath?: boolean;
}

interface Listing {
  classes: string[];
  images: [path: string, className: string][];
}

function listRoot(root: string): Listing {
  const found = filesUnder(root).filter(
    ([path, parts]) => IMAGE_NAME.test(path) && !parts.some((part) => STRAY_NAME.test(part)),
  );
  const loose = found.filter(([, parts]) => parts.length === 1);
  if (loose.length === found.length)
    return { classes: [basename(root)], images: found.map(([path]) => [path, basename(root)]) };
  if (loose.length > 0)
    notice(`${OWNER} left out the images that are in no class's folder: ${loose.length}, such as ${loose[0][0]}`);
  return {
    // A class with no images keeps its label, so that the others agree between a training and a validation folder.
    classes: isUrl(root)
      ? found.flatMap(([, parts]) => parts.slice(0, parts.length > 1 ? 1 : 0))
      : readdirSync(root).filter((name) => !STRAY_NAME.test(name) && isFolder(join(root, name))),
    images: found.filter(([, parts]) => parts.length > 1).map(([path, parts]) => [path, parts[0]]),
  };
}

/** Patterns that name images, and not folders, are looked up together. */
function listInStores(patterns: string[]): Listing[] {
  const roots = patterns.filter((pattern) => !IMAGE_NAME.test(withoutQuery(pattern)) && isFolder(pattern));
  const others = patterns.filter((pattern) => !roots.includes(pattern));
  const images = (others.length > 0 ? expandPaths(others, OWNER) : [])
    .map((url): [string, string] => [url, basename(dirname(withoutQuery(url)))])
    .filter(([url, name]) => IMAGE_NAME.test(withoutQuery(url)) && !STRAY_NAME.test(name));
  return [...roots.map(listRoot), { classes: images.map(([, name]) => name), images }];
}

/** A folder has a class in each subfolder. A file's class is the folder that it is in. */
function list(pattern: string): Listing[] {
  if (isFolder(pattern)) return [listRoot(resolve(pattern))];
  const isWanted = (path: string): boolean => !STRAY_NAME.test(basename(path));
  const images = (pattern.endsWith('/') ? [] : existsSync(pattern) ? [resolve(pattern)] : glob(pattern))
    .filter((path) => IMAGE_NAME.test(path) && isWanted(dirname(path)))
    .map((path): [string, string] => [path, basename(dirname(path))]);
  // With **, the folders that match are those that the images are in.
  const roots = images.length > 0 && pattern.includes('**') ? [] : glob(pattern, true).filter(isWanted);
  if (images.length > 0 && roots.length > 0) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      `${pattern} matches both images, such as ${images[0][0]}, and folders. For the folders, end it with a slash`,
    );
  }
  if (images.length > 0) return [{ classes: images.map(([, name]) => name), images }];
  if (roots.length === 0) expandPaths(pattern, OWNER);
  const listings = roots.map((root) => listRoot(resolve(root)));
  if (roots.length > 1 && new Set(listings.flatMap(({ classes }) => classes)).size === 1)
    notice(
      `${OWNER} found one class in all of ${pattern}. If those folders are the classes, name the folder above them`,
    );
  return listings;
}

export function describeImages(
  paths: Paths,
  options: ImageFolderOptions,
): { node: NodeOf<'imageFolder'>; classNames: string[] } {
  const patterns = patternsOf(paths, OWNER);
  const listings = [
    ...patterns.filter((pattern) => !isUrl(pattern)).flatMap(list),
    ...listInStores(patterns.filter(isUrl)),
  ];
  const present = [...new Set(listings.flatMap(({ classes }) => classes))].sort();
  const classNames = [...(options.classes ?? present)];
  const labelsByName = new Map(classNames.map((name, label) => [name, label]));
  if (labelsByName.size < classNames.length)
    throw new FeedError('INVALID_ARGUMENT', `Option "classes" of ${OWNER} names a class twice`);
  const images = listings.flatMap((listing) => listing.images).filter(([, name]) => labelsByName.has(name));
  if (images.length === 0) {
    const hint = options.classes
      ? `The classes there are: ${present.join(', ')}`
      : 'It looks for names such as cat/1.jpg';
    throw new FeedError('NOT_FOUND', `${OWNER} found no image in ${patterns.map(absolute).join(', ')}. ${hint}`);
  }
  const used = new Set(images.map(([, name]) => name));
  const empty = classNames.filter((name) => !used.has(name));
  if (empty.length > 0)
    notice(`${OWNER} found no image of these classes, which keep their labels: ${empty.join(', ')}`);

  const names = images.map(([path]) => path);
  const sizes = sizesOf(names);
  const shape = [names.length];
  const [text, pathEnds] = packTexts(names);
  const data = Constant.of<ImageList>({
    paths: text,
    pathEnds,
    ...(names.some(isUrl) && { versions: packTexts(names.map((name) => (isUrl(name) ? objectAt(name).version : ''))) }),
    sizes: new NDArray('float64', shape, sizes),
    labels: new NDArray(
      'int32',
      shape,
      Int32Array.from(images, ([, name]) => labelsByName.get(name) as number),
    ),
  });
  const meanBytes = Math.ceil(sizes.reduce((sum, size) => sum + size) / sizes.length);
  const args = { count: names.length, meanBytes, withPath: options.withPath ?? false };
  return { node: { op: 'imageFolder', inputs: [], args, data, files: freezeListing(names, sizes) }, classNames };
}

const UTF8 = new TextDecoder();

type Texts = NonNullable<ImageList['versions']>;

function packTexts(texts: string[]): Texts {
  const bytes = new TextEncoder().encode(texts.join(''));
  let end = 0;
  const ends = Float64Array.from(texts, (text) => (end += Buffer.byteLength(text)));
  return [new NDArray('uint8', [bytes.length], bytes), new NDArray('float64', [ends.length], ends)];
}

function textAt([bytes, ends]: Texts, at: number): string {
  return UTF8.decode(bytes.data.subarray(at > 0 ? ends.data[at - 1] : 0, ends.data[at]));
}

export const pathAt = ({ paths, pathEnds }: ImageList, at: number): string => textAt([paths, pathEnds], at);

function fileAt(images: ImageList, at: number): FrozenFile {
  const path = pathAt(images, at);
  const version = images.versions && isUrl(path) ? textAt(images.versions, at) : undefined;
  return { path, bytes: images.sizes.data[at], digest: '', version };
}

export function imageFolderSource({ args, data }: NodeOf<'imageFolder'>): Source {
  return {
    size: args.count,
    async open() {
      const images = await data.load();
      const readImage = (at: number): Element => {
        const frozen = fileAt(images, at);
        const { path, bytes } = frozen;
        if (bytes > MAX_IMAGE_BYTES)
          throw new FeedError(
            'RESOURCE_EXHAUSTED',
            `${path} has ${bytes} bytes, over the limit of 1 GiB. Move it away`,
          );
        const image = new NDArray('uint8', [bytes], allocate('uint8', bytes));
        readingFor(data, () => withFrozen(frozen, (file) => file.readInto(image.data, 0)));
        const label = images.labels.data[at];
        return args.withPath ? { image, label, path } : { image, label };
      };
      const rangeOf = (at: number): Range => [
        fileAt(images, at),
        0,
        images.sizes.data[at] > MAX_IMAGE_BYTES ? 0 : Infinity,
      ];
      return {
        bytesPerRow: args.meanBytes,
        read: (positions) => ({ content: Array.from(positions, readImage) }),
        rangesOf: images.versions && ((positions) => Array.from(positions, rangeOf)),
      };
    },
    placeOf: (position) => (data.atHand && position < args.count ? pathAt(data.atHand, position) : undefined),
  };
}
