// What earlier versions wrote for every kind of stage and source. A failure here breaks users' checkpoints and caches:
// do not make the fixtures again.
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import t from 'tap';
import { enter, summaryOf } from '../fixtures/file-pipelines.mjs';
import { cachedIn, LOCAL, RESUMED } from '../fixtures/stage-pipelines.mjs';
import { read, scratch, startCluster } from '../helpers.mjs';

const folderOf = (version) => new URL(`../fixtures/${version}/stages/`, import.meta.url);
const fixtures = folderOf('v1');

function ofKind(wanted, version = 'v1') {
  const lines = readFileSync(new URL('expected.jsonl', folderOf(version)), 'utf8')
    .trimEnd()
    .split('\n');
  return lines.map(JSON.parse).filter(({ kind }) => kind === wanted);
}

const home = process.cwd();
await enter(scratch(t));
t.teardown(() => process.chdir(home));
const { target: service } = await startCluster(t);

const PLACES = {
  local: (dataset) => dataset,
  distributed: (dataset) => dataset.distribute({ service, onNotice() {} }),
};
for (const version of ['v1', 'v2']) {
  for (const [kind, place] of Object.entries(PLACES)) {
    t.test(`${version} states of ${kind} iterations resume`, async (t) => {
      for (const { name, state, rest } of ofKind(kind, version)) {
        const dataset = place((RESUMED[name] ?? LOCAL[name])());
        t.strictSame(await read(dataset, { resume: state }).then(summaryOf, String), rest, name);
      }
    });
  }
}

t.test('a v2 cache is read', async (t) => {
  const folder = copyCaches(t, 'v2');
  for (const { name, elements, madeBy } of ofKind('cached', 'v2')) {
    const found = await read(cachedIn(folder, name));
    t.strictSame(summaryOf(found.map(([element]) => element)), elements, name);
    t.ok(
      found.every(([, madeAt]) => madeAt <= madeBy),
      `${name}: from the file`,
    );
  }
});

/** Version 1 knew these files by their sizes alone, or did not know of them. */
const UNPROVEN = ['textLines, 33 files', 'imageFolder', 'listFiles', 'files in flatMap', 'fromModule, a file'];

function copyCaches(t, version = 'v1') {
  const folder = scratch(t);
  cpSync(new URL('cache', folderOf(version)), folder, { recursive: true });
  return folder;
}

t.test('a v1 cache is read if it can be shown to be fresh, and else left as it is', async (t) => {
  const folder = copyCaches(t);
  const names = readdirSync(folder);
  for (const { name, elements, madeBy } of ofKind('cached')) {
    const found = await read(cachedIn(folder, name));
    t.strictSame(summaryOf(found.map(([element]) => element)), elements, name);
    const stored = found.filter(([, madeAt]) => madeAt <= madeBy).length;
    t.equal(stored, UNPROVEN.includes(name) ? 0 : found.length, `${name}: elements from the old file`);
  }
  for (const name of names)
    t.ok(readFileSync(`${folder}/${name}`).equals(readFileSync(new URL(`cache/${name}`, fixtures))));
});

t.test('a v1 cache that is older than its input may hold a mixture of two versions of it', async (t) => {
  const folder = copyCaches(t);
  // File times move in ticks.
  await delay(30);
  writeFileSync('a.txt', readFileSync('a.txt'));
  const { name, madeBy } = ofKind('cached').find((entry) => entry.name === 'textLines, indexed');
  t.ok((await read(cachedIn(folder, name))).every(([, madeAt]) => madeAt > madeBy));
});
