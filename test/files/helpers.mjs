import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { compress } from 'zstd-napi';
import { plain } from '../dataset/helpers.mjs';
import { temporaryFolder } from '../support/service.mjs';

const publicFolder = process.env.TENSORFEED_FORMAT_FILES;

export const publicFile = (...parts) => join(publicFolder, ...parts);
export const needsPublicFiles = {
  skip: !(publicFolder && existsSync(publicFolder)) && 'needs the folder that TENSORFEED_FORMAT_FILES names',
};

export const PACKERS = {
  plain: (bytes) => bytes,
  gzip: gzipSync,
  zstd: (bytes) => compress(Buffer.from(bytes), { checksumFlag: true }),
};

/** Gives a function that writes a file in a folder that ends with the test, and returns its path. */
export function fileMaker(t) {
  const folder = temporaryFolder(t);
  let count = 0;
  const write = (content, name = `${count++}.data`) => {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    return path;
  };
  return Object.assign(write, { folder });
}

export const all = async (dataset) => (await dataset.toArray()).map(plain);

/** The elements before the iteration fails, and its error. */
export async function untilFailure(dataset) {
  const elements = [];
  try {
    for await (const element of dataset) elements.push(plain(element));
  } catch (error) {
    return { elements, error };
  }
  return { elements };
}

/** An npy file. `values` are its bytes after the header. */
export function npyBytes(descr, shape, values, fortran = false) {
  const axes = shape.map((length) => `${length}, `).join('');
  const text = `{'descr': ${descr.startsWith('[') ? descr : `'${descr}'`}, 'fortran_order': ${fortran ? 'True' : 'False'}, 'shape': (${axes}), }`;
  const header = Buffer.from(`\x93NUMPY\x01\x00..${text.padEnd(117)}\n`, 'latin1');
  header.writeUInt16LE(header.length - 10, 8);
  return Buffer.concat([header, Buffer.from(values.buffer, values.byteOffset, values.byteLength)]);
}
