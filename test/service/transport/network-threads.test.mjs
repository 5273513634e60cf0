import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import t from 'tap';
import { startCluster } from '../../support/service.mjs';

const { target } = await startCluster(t);

const READER = `
  const { Dataset } = await import('tensorfeed');
  console.log((await Dataset.range(3).distribute({ service: '${target}' }).toArray()).join());`;
const SERVER = `
  const { DispatchServer } = await import('tensorfeed');
  await (await DispatchServer.start()).stop();`;

const run = (code, threads) =>
  promisify(execFile)(process.execPath, ['--input-type=module', '-e', code], {
    env: { ...process.env, TENSORFEED_NETWORK_THREADS: threads },
  });

for (const threads of ['', '1', '5']) {
  t.test(`a reader works with '${threads}'`, async (t) => t.equal((await run(READER, threads)).stdout, '0,1,2\n'));
}

for (const threads of ['0', '65', '2x', '-1', '99999999999999999999']) {
  t.test(`'${threads}' is refused`, async (t) => {
    const stderr = new RegExp(`TENSORFEED_NETWORK_THREADS is '${threads}'. Set it to a whole number from 1 to 64`);
    for (const code of [READER, SERVER]) await t.rejects(run(code, threads), { code: 1, stderr });
  });
}
