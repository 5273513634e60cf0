// Large inputs for the benchmark. Every record has an id, which counts from 0, and one in ten is to be filtered out.
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, rmSync, writeFileSync, writeSync } from 'node:fs';
import path from 'node:path';
import { Header } from 'tar';

export const SHARDS = 20;
export const isKept = (id) => id % 10 !== 3;
/** These images are cut short. */
export const isDamaged = (id) => id % 1000 === 7;

const WORDS = Array.from({ length: 5000 }, (_, at) => (at * 2_654_435_761).toString(36).slice(0, 2 + (at % 7)));

/** Writes `SHARDS` files of equal size, and `count.json` with the number of records up to the end of each. */
function writeShards(folder, extension, megabytes, recordOf, ending = Buffer.alloc(0)) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const counts = [];
  for (let [shard, id] = [0, 0]; shard < SHARDS; counts[shard++] = id) {
    const descriptor = openSync(path.join(folder, `${String(shard).padStart(2, '0')}.${extension}`), 'w');
    for (let bytes = 0; bytes < (1e6 * megabytes) / SHARDS;) bytes += writeSync(descriptor, recordOf(id++));
    writeSync(descriptor, ending);
    closeSync(descriptor);
  }
  writeFileSync(path.join(folder, 'count.json'), JSON.stringify(counts));
}

/** Documents of 100 to 500 words. */
export function writeJsonLines(folder, megabytes) {
  const text = Array.from({ length: 100_000 }, (_, at) => WORDS[(at * at + 7 * at) % WORDS.length]);
  writeShards(folder, 'jsonl', megabytes, (id) => {
    const first = (id * 7919) % (text.length - 500);
    const words = text.slice(first, first + 100 + ((id * 31) % 400));
    return `${JSON.stringify({ id, language: isKept(id) ? 'en' : 'other', text: words.join(' ') })}\n`;
  });
}

function memberOf(name, content) {
  const member = Buffer.alloc(512 + 512 * Math.ceil(content.length / 512));
  new Header({ path: name, size: content.length, mode: 0o644, type: 'File', mtime: new Date(0) }).encode(member);
  content.copy(member, 512);
  return member;
}

/** The JPEGs under `photos`, again and again, each with its id as its class. */
export function writeTarShards(folder, megabytes, photos) {
  const images = readdirSync(photos, { recursive: true })
    .filter((name) => name.endsWith('.jpg'))
    .sort()
    .map((name) => readFileSync(path.join(photos, name)));
  const sampleOf = (id) => {
    const image = images[id % images.length];
    const jpg = memberOf(`${id}.jpg`, isDamaged(id) ? image.subarray(0, 100) : image);
    return Buffer.concat([jpg, memberOf(`${id}.cls`, Buffer.from(String(id)))]);
  };
  writeShards(folder, 'tar', megabytes, sampleOf, Buffer.alloc(1024));
}

/** The first `shards` files, and how many records they have. */
export function corpusIn(folder, shards) {
  const names = readdirSync(folder).filter((name) => name !== 'count.json');
  const paths = names.sort().map((name) => path.join(folder, name));
  return {
    paths: paths.slice(0, shards),
    count: JSON.parse(readFileSync(path.join(folder, 'count.json')))[shards - 1],
  };
}
