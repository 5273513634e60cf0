import { readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { cachedSoftwareVulkan } from '../../scripts/setup/conda.mjs';

const prefix = cachedSoftwareVulkan();

/** Setup may go on without the driver on a developer's machine, but under CI its absence is a failure. */
export const needsVulkan = {
  skip: !process.env.CI && !prefix && 'needs a software Vulkan driver, which `npm run setup -- test` installs',
};

/** Makes the software driver the only one for the processes that this one starts. */
export function useSoftwareVulkan() {
  if (needsVulkan.skip) return;
  const drivers = join(prefix, 'share/vulkan/icd.d');
  process.env.VK_DRIVER_FILES = join(drivers, readdirSync(drivers)[0]);
  // For the loader, and for a libstdc++ that is new enough for the driver.
  process.env.LD_LIBRARY_PATH = [join(prefix, 'lib'), process.env.LD_LIBRARY_PATH ?? []].flat().join(delimiter);
}

/** Runs `start` with more variables, for the processes that it starts. */
export async function withEnv(variables, start) {
  const before = { ...process.env };
  Object.assign(process.env, variables);
  try {
    return await start();
  } finally {
    for (const name of Object.keys(variables)) delete process.env[name];
    Object.assign(process.env, before);
  }
}
