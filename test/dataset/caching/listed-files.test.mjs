import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { read, scratch, startCluster, stateAfter, upTo } from '../helpers.mjs';

const textsIn = (folder) => Dataset.listFiles(join(folder, '*.txt')).map((path) => readFileSync(path, 'utf8'));

t.test('a listed file that was edited is read anew, whatever was cached', async (t) => {
  const { target: service } = await startCluster(t, 1);
  const [folder, cacheFolder] = [scratch(t), scratch(t)];
  for (const text of ['old', 'new']) {
    writeFileSync(join(folder, 'a.txt'), text);
    t.strictSame(await read(textsIn(folder).cache().distribute({ service })), [text]);
    t.strictSame(await read(textsIn(folder).cache(cacheFolder)), [text]);
  }
});

t.test('a state is refused once a listed file has changed', async (t) => {
  const cases = [
    [3, 'new', /the input file \S+01\.txt has changed/],
    [100, 'longer', /the input files of .* have changed/],
  ];
  for (const [count, text, message] of cases) {
    const folder = scratch(t);
    const write = (number, content) => writeFileSync(join(folder, `${String(number).padStart(2, '0')}.txt`), content);
    for (const number of upTo(count)) write(number, 'old');
    const resume = await stateAfter(textsIn(folder), 1);
    write(1, 'old');
    t.equal((await read(textsIn(folder), { resume })).length, count - 1, 'writing the same is no change');
    write(1, text);
    t.throws(() => textsIn(folder).iterator({ resume }), { code: 'FAILED_PRECONDITION', message });
  }
});
