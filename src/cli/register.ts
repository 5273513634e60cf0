import { writeSync } from 'node:fs';
import type { Command } from 'commander';
import type { RegisterOptions } from '../index';
import { aTarget } from '../rpc/address';
import { COMPRESSIONS } from '../rpc/network';
import { aDuration, aName, oneOf } from '../util/checks';
import { datasetOfModule, library } from './dataset-module';
import { number, optionsOf } from './flags';
import { addCredentialFlags, withCredentials } from './security-flags';

const CHECKS = { dispatcher: aTarget, id: aName, compression: oneOf(COMPRESSIONS), connectTimeoutMs: aDuration };

type Flags = { dispatcher: string; id?: string } & Pick<
  RegisterOptions,
  'compression' | 'connectTimeoutMs' | 'token' | 'tls'
>;

async function register(file: string, { dispatcher, id, ...options }: Flags): Promise<void> {
  const { dataset, elementSpec } = await datasetOfModule(file);
  const settings = { ...options, datasetId: id, elementSpec };
  writeSync(1, `${await library().registerDataset(dispatcher, dataset, settings)}\n`);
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
    .option(
      '--compression <codec>',
      `${COMPRESSIONS.join(', ')}; TensorFlow's client gets snappy for any of the last three`,
    )
    .option('--connect-timeout-ms <ms>', 'how long to wait for the dispatcher (default: 120000)', number);
  addCredentialFlags(registering).action((file: string, flags: Flags, command: Command) =>
    register(
      file,
      optionsOf(command, CHECKS, () => withCredentials(flags)),
    ),
  );
}
