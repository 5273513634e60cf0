// Reading large elements leaves a trainer's process as its program has set it up.
import { execFile, execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import t from 'tap';
import { startCluster } from '../../support/service.mjs';

const MB = 1 << 20;
const node = (args, env) => promisify(execFile)(process.execPath, args, { env: { ...process.env, ...env } });

t.test('process.memoryUsage() counts only arrays that exist', async (t) => {
  const { target: service } = await startCluster(t);
  const script = `
    const { Dataset } = require('tensorfeed');
    (async () => {
      const dataset = Dataset.range(12).map(() => new Uint8Array(8 << 20)).distribute({ service: '${service}' });
      const kept = await dataset.toArray();
      console.log(process.memoryUsage().external - kept.length * (8 << 20));
    })();`;
  const surplus = Number((await node(['-e', script])).stdout);
  t.ok(surplus >= 0 && surplus < 16 * MB, `${surplus} bytes beyond the elements`);
});

t.test("malloc's settings are left alone", async (t) => {
  const folder = t.testdir();
  const [source, LD_PRELOAD] = [join(folder, 'spy.cc'), join(folder, 'spy.so')];
  const spy = [
    '#include <unistd.h>',
    'extern "C" int mallopt(int, int) { return write(2, "mallopt\\n", 8); }',
    'static const auto loaded = write(2, "spying\\n", 7);',
  ];
  writeFileSync(source, spy.join('\n'));
  execFileSync('c++', ['-shared', '-fPIC', '-o', LD_PRELOAD, source]);
  const script = `require('tensorfeed').Dataset.range(3).distribute({ service: 'local' }).toArray()`;
  t.equal((await node(['-e', script], { LD_PRELOAD })).stderr, 'spying\n'.repeat(3), 'in the trainer and its servers');
});
