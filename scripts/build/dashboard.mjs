import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { inRoot } from '../lib/paths.mjs';
import { note } from '../lib/run.mjs';
import { unlessFresh } from '../lib/stamp.mjs';

const BUNDLED = ['preact', 'uplot'];

/** Makes the status page's three files, which need nothing else. */
export function buildDashboard() {
  const files = [inRoot('dashboard'), inRoot('src/util/text.ts'), inRoot('package-lock.json')];
  unlessFresh({ stamp: inRoot('dist/dashboard/.stamp'), files }, () => {
    note('bundling the status page');
    const licences = BUNDLED.map(
      (name) => `${name}\n\n${readFileSync(inRoot('node_modules', name, 'LICENSE'), 'utf8')}`,
    );
    // Setup loads this file before it has installed anything.
    createRequire(import.meta.url)('esbuild').buildSync({
      entryPoints: ['page.tsx', 'page.css', 'index.html'].map((name) => inRoot('dashboard', name)),
      outdir: inRoot('dist/dashboard'),
      outExtension: { '.js': '.mjs' },
      loader: { '.html': 'copy' },
      bundle: true,
      minify: true,
      format: 'esm',
      banner: { js: `/*! This file includes:\n\n${licences.join('\n')}*/` },
    });
  });
}
