import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { FeedError, messageOf } from '../errors';
import { aPath } from '../graph/file-url';
import { lacksLoader } from '../graph/module-export';
import type * as Tensorfeed from '../index';

type Exports = Record<string, unknown> & Pick<Tensorfeed.RegisterOptions, 'elementSpec'>;

// eslint-disable-next-line @typescript-eslint/no-require-imports -- The servers start sooner without it.
export const library = (): typeof Tensorfeed => require('../index') as typeof Tensorfeed;

/** tsx is registered for the whole process, as its own `require` would load a second copy of tensorfeed. */
async function importFile(path: string): Promise<unknown> {
  try {
    return await import(pathToFileURL(path).href);
  } catch (error) {
    if (!lacksLoader(error)) throw error;
    const load = createRequire(path);
    try {
      load('tsx/cjs');
    } catch {
      throw error;
    }
    return load(path);
  }
}

async function exportsOf(file: string): Promise<Exports> {
  try {
    const module = (await importFile(resolve(aPath(file, 'the module')))) as Exports;
    // An ES module that was compiled to CommonJS has all its exports in its default one.
    const inner = module.default as (Exports & { __esModule?: boolean }) | null | undefined;
    return inner?.__esModule ? inner : module;
  } catch (cause) {
    const fix = lacksLoader(cause) ? '. Compile it to JavaScript, or install tsx in its project' : '';
    throw new FeedError('FAILED_PRECONDITION', `Could not import ${file}: ${messageOf(cause)}${fix}`, { cause });
  }
}

/** The dataset that a module exports, or that an exported function makes of `args`. */
export async function datasetOfModule(
  file: string,
  name = 'default',
  args: unknown[] = [],
): Promise<{ dataset: Tensorfeed.Dataset<unknown> } & Pick<Exports, 'elementSpec' | 'classNames'>> {
  const { Dataset } = library();
  const { [name]: given, elementSpec, classNames } = await exportsOf(file);
  const dataset: unknown =
    typeof given === 'function' ? await (given as (...all: unknown[]) => unknown)(...args) : given;
  if (dataset instanceof Dataset) return { dataset: dataset as Tensorfeed.Dataset<unknown>, elementSpec, classNames };
  throw new FeedError(
    'INVALID_ARGUMENT',
    `Expected a Dataset, or a function that returns one, as the ${name === 'default' ? 'default export' : `export "${name}"`} of ${file}. It must come from the ` +
      'same copy of tensorfeed as this command: run it with npx, in the project',
  );
}
