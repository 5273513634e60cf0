import { existsSync } from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { generateImages } from './generated-images.mjs';

export const DEBIAN_FOLDER = '/usr/share/datasets/fashion-mnist';

/** The paths of the four IDX files in a folder, plain or gzipped. Throws if any is missing. */
export function filesIn(folder) {
  const missing = [];
  const find = (name) => {
    const found = [name, `${name}.gz`].map((file) => path.resolve(folder, file)).find(existsSync);
    if (!found) missing.push(name);
    return found;
  };
  const part = (prefix) => ({
    images: find(`${prefix}-images-idx3-ubyte`),
    labels: find(`${prefix}-labels-idx1-ubyte`),
  });
  const files = { train: part('train'), test: part('t10k') };
  if (missing.length === 0) return files;
  throw new Error(`Expected Fashion-MNIST in ${folder}, but it lacks ${missing.join(', ')} (plain or .gz)`);
}

/** The files of the named folder, or else the installed ones, or else generated ones; and a line that says which. */
export function chooseFiles({ folder, generate = false, installed = DEBIAN_FOLDER }) {
  if (folder !== undefined && generate) throw new Error('Expected a folder or --generate, received both');
  const real = folder ?? (!generate && existsSync(installed) ? installed : undefined);
  if (real !== undefined) return { files: filesIn(real), origin: `Reading Fashion-MNIST from ${real}` };
  const why = generate
    ? ''
    : "Fashion-MNIST is not here: install Debian's dataset-fashion-mnist, or name a folder that holds it.\n";
  return { files: filesIn(generateImages()), origin: `${why}Using generated images` };
}

export function filesFromCommandLine() {
  try {
    const { values, positionals } = parseArgs({ allowPositionals: true, options: { generate: { type: 'boolean' } } });
    if (positionals.length > 1) throw new Error(`Expected one folder, received ${positionals.join(', ')}`);
    // npm runs a script in the package's root, which may not be where the user typed the path.
    const [folder] = positionals.map((given) => path.resolve(process.env.INIT_CWD ?? '', given));
    const { files, origin } = chooseFiles({ folder, ...values });
    console.log(origin);
    return files;
  } catch (error) {
    console.error(`${error.message}\nUsage: npm run demo -- [FOLDER | --generate]`);
    process.exit(1);
  }
}
