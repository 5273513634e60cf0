import { writeSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Command } from 'commander';
import { FeedError, messageOf } from '../errors';
import { aPath } from '../graph/file-url';
import { lacksLoader } from '../graph/module-export';
import type { Dataset, RegisterOptions } from '../index';
import { aTarget } from '../rpc/address';
import { COMPRESSIONS } from '../rpc/network';
import { aDuration, aName, oneOf } from '../util/checks';
import { number, optionsOf } from './flags';
import { addCredentialFlags, withCredentials } from './security-flags';

const CHECKS = { dispatcher: aTarget, id: aName, compression: oneOf(COMPRESSIONS), connectTimeoutMs: aDuration };

type Flags = { dispatcher: string; id?: string } & Pick<
  RegisterOptions,
  'compression' | 'connectTimeoutMs' | 'token' | 'tls'
>;
type Exports = { default?: unknown } & Pick<RegisterOptions, 'elementSpec'>;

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
    const module = (await importFile(resolve(aPath(file, 'the module of register')))) as Exports;
    // An ES module that was compiled to CommonJS has all its exports in its default one.
    const inner = module.default as (Exports & { __esModule?: boolean }) | null | undefined;
    return inner?.__esModule ? inner : module;
  } catch (cause) {
    const fix = lacksLoader(cause) ? '. Compile it to JavaScript, or install tsx in its project' : '';
    throw new FeedError('FAILED_PRECONDITION', `Could not import ${file}: ${messageOf(cause)}${fix}`, { cause });
  }
}

async function register(file: string, { dispatcher, id, ...options }: Flags): Promise<void> {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- The servers start sooner without it.
  const tensorfeed = require('../index') as typeof import('../index');
  const { default: given, elementSpec } = await exportsOf(file);
  const dataset: unknown = typeof given === 'function' ? await (given as () => unknown)() : given;
  if (!(dataset instanceof tensorfeed.Dataset)) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      `Expected a Dataset, or a function that returns one, as the default export of ${file}. It must come from the ` +
        'same copy of tensorfeed as this command: run it with npx, in the project',
    );
  }
  const settings = { ...options, datasetId: id, elementSpec };
  writeSync(1, `${await tensorfeed.registerDataset(dispatcher, dataset as Dataset<unknown>, settings)}\n`);
  // The module may have left a timer or a socket open.
  process.exit(0);
}

export function addRegisterCommand(program: Command): void {
  const registering = program
    .command('register')
    .description("register a module's default export, a Dataset, and print its id")
    .argument('<file>', 'the module. It may also export an elementSpec')
    .requiredOption('--dispatcher <host:port>', "the dispatcher's address")
    .option('--id <name>', 'the id to give it (default: one that follows from the pipeline)')
    .option('--compression <codec>', `${COMPRESSIONS.join(', ')}; Python gets snappy for any of the last three`)
    .option('--connect-timeout-ms <ms>', 'how long to wait for the dispatcher (default: 120000)', number);
  addCredentialFlags(registering).action((file: string, flags: Flags, command: Command) =>
    register(
      file,
      optionsOf(command, CHECKS, () => withCredentials(flags)),
    ),
  );
}
