// Builds with what is already installed; scripts/setup.mjs installs it first.
// Usage: node scripts/build.mjs [native | typescript]
import { buildAddon } from './build/native.mjs';
import { buildTypeScript } from './build/typescript.mjs';
import { chosen, main } from './lib/run.mjs';
import { BUILD_PACKAGES, requirePackages } from './setup/debian.mjs';

const PARTS = {
  native() {
    requirePackages(BUILD_PACKAGES);
    buildAddon();
  },
  typescript: buildTypeScript,
};

await main(() => {
  for (const [, build] of chosen(PARTS, 'a part to build')) build();
});
