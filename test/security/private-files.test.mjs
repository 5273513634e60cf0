import { chmodSync, chownSync, mkdirSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Dataset, DispatchServer, registerDataset } from 'tensorfeed';
import { temporaryFolder } from '../servers/helpers.mjs';
import { refusal, started } from './helpers.mjs';
import { needsRoot, OTHER } from './other-user.mjs';

process.umask(0o022);

const cached = (directory) => Dataset.range(5).cache({ directory }).toArray();

t.test('only their owner can read a work directory and a disk cache', async (t) => {
  const [workDir, directory] = [temporaryFolder(), temporaryFolder()];
  const { target } = await started(t, DispatchServer.start({ workDir }));
  await registerDataset(target, Dataset.fromTensorSlices(new Float32Array(1000)));
  await cached(directory);
  for (const folder of [workDir, directory]) {
    const files = readdirSync(folder, { recursive: true })
      .map((name) => [name, statSync(join(folder, name), { throwIfNoEntry: false })])
      .filter(([name, stats]) => stats?.isFile() && name !== 'format.json');
    t.ok(files.some(([name]) => name.endsWith('.sqlite')));
    for (const [name, { mode }] of files) t.equal(mode & 0o077, 0, name);
  }
});

t.test('a folder that another user made first in a place like /tmp is refused', needsRoot, async (t) => {
  const theirsIn = (mode) => {
    const [parent, link] = [temporaryFolder(), join(temporaryFolder(), 'link')];
    const folder = join(parent, 'feed');
    chmodSync(parent, mode);
    mkdirSync(folder);
    chownSync(folder, OTHER, OTHER);
    symlinkSync(folder, link);
    return [folder, join(folder, 'inner'), link];
  };
  const planted = refusal(new RegExp(`feed belongs to user ${OTHER}.*a path of your own`), 'PERMISSION_DENIED');
  for (const path of theirsIn(0o1777)) {
    await t.rejects(started(t, DispatchServer.start({ workDir: path })), planted);
    await t.rejects(cached(path), planted);
  }
  const [volume] = theirsIn(0o755);
  await started(t, DispatchServer.start({ workDir: volume }));
  t.same(await cached(volume), [0, 1, 2, 3, 4], "a volume's owner may be anyone");
});
