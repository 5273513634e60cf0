// What the Python package needs Node for on the trainer's machine. It runs this file with a command, its arguments and a descriptor.
// The request comes on standard input, and the reply goes to that descriptor, as modules may print. Both are frames.
import { closeSync, readFileSync, writeFileSync } from 'node:fs';
import { packGraph } from '../dataset/service/packed-graph';
import { LeakGuard } from '../dataset/iteration/leaking-splits';
import { FeedError } from '../errors';
import { aDataset } from '../graph/node';
import { isService, nodesOf } from '../graph/walk';
import { native } from '../native/addon';
import { newToken } from '../rpc/security/credentials';
import { toErrorData } from '../util/error-data';
import { usableCores } from '../util/system/cpu-quota';
import { datasetOfModule, library } from './dataset-module';

/** Starts servers that last until standard input ends, as it does when the trainer dies. */
async function serve(dashboardPort?: number): Promise<unknown> {
  process.stdin.on('end', () => process.exit(0)).resume();
  // Under torchrun, each of a machine's trainers starts its own.
  const threads = Math.ceil(usableCores() / (Number(process.env.LOCAL_WORLD_SIZE) || 1));
  const token = newToken();
  const { address } = await library().LocalCluster.start({ workers: 1, threads, token, dashboardPort });
  return { address, token };
}

async function pack(): Promise<unknown> {
  const { file, name, args } = native.decodeFrame(readFileSync(0)) as { file: string; name: string; args: unknown[] };
  const root = aDataset((await datasetOfModule(file, name, args)).dataset, 'the export');
  if (nodesOf(root).some(isService)) {
    const fix = 'Export it without distribute(), and give from_module() the service';
    throw new FeedError('INVALID_ARGUMENT', `The dataset of ${file} reads from a service already. ${fix}`);
  }
  new LeakGuard(root);
  return packGraph(root);
}

const [command, ...args] = process.argv.slice(2);
const descriptor = args.pop();
void (command === 'serve' ? serve(...args.map(Number)) : pack())
  .then(
    (answer) => ({ answer }),
    (error: unknown) => ({ error: toErrorData(error) }),
  )
  .then((reply) => {
    writeFileSync(Number(descriptor), native.encodeFrame(reply, 'none'));
    closeSync(Number(descriptor));
    // A module may have left a timer or a socket open.
    if (command !== 'serve' || 'error' in reply) process.exit(0);
  });
