import path from 'node:path';
import { inRoot, root } from '../lib/paths.mjs';
import { filesUnder } from '../lib/stamp.mjs';

const sourcesIn = (folder, pattern) =>
  filesUnder(inRoot(folder))
    .filter((file) => pattern.test(file))
    .map((file) => path.relative(root, file));

export const cppSources = () => sourcesIn('native', /\.(cc|h)$/);

export const allCppFiles = () => [...cppSources(), ...sourcesIn('bench', /\.cc$/)];

export const typeScriptSources = () => sourcesIn('src', /\.ts$/);
