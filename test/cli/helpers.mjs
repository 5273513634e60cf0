import { execFile } from 'node:child_process';
import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { inRoot, root } from '../../scripts/lib/paths.mjs';
import { fileMaker } from '../files/helpers.mjs';

export const COMMAND = inRoot('dist/cli/main.js');
export const IMPORTS = "import { Dataset, fromDatasetId, ndarray, ops } from 'tensorfeed';\n";

/** As `fileMaker`, in a folder whose modules can import tensorfeed. */
export function projectMaker(t) {
  const file = fileMaker(t);
  mkdirSync(join(file.folder, 'node_modules'));
  symlinkSync(root, join(file.folder, 'node_modules/tensorfeed'));
  return file;
}

export const run = (program, args, options) =>
  new Promise((resolve) => {
    execFile(program, args, options, (error, stdout, stderr) => resolve({ status: error?.code ?? 0, stdout, stderr }));
  });
