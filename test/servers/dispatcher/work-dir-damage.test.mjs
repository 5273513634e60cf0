import {
  copyFileSync,
  cpSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import t from 'tap';
import { Dataset, DispatchServer, fromDatasetId, registerDataset } from 'tensorfeed';
import { WorkDir } from '../../../dist/dispatcher/state/work-dir.js';
import { failureOf, filesIn, fixture, seededRandom, startService, temporaryFolder, upTo } from '../helpers.mjs';

function copyOfFixture() {
  const workDir = temporaryFolder();
  cpSync(fixture('work-dir-v1'), workDir, { recursive: true });
  return workDir;
}

function flip(file, at, mask = 0xff) {
  const bytes = readFileSync(file);
  bytes[at] ^= mask;
  writeFileSync(file, bytes);
}

const DAMAGE = {
  'a store that has lost its last 3 bytes': ({ store }) => truncateSync(store, statSync(store).size - 3),
  'a store that has lost its last page': ({ store }) => truncateSync(store, statSync(store).size - 4096),
  'a store that is cut inside its header': ({ store }) => truncateSync(store, 1),
  'an emptied store': ({ store }) => truncateSync(store, 0),
  'a missing store': ({ store }) => rmSync(store),
  'a store of zeros': ({ store }) => writeFileSync(store, Buffer.alloc(statSync(store).size)),
  'a junk format file': ({ format }) => writeFileSync(format, 'junk'),
  'an emptied format file': ({ format }) => truncateSync(format, 0),
  'a directory with only its blobs left': ({ store, format }) => [store, format].forEach((file) => rmSync(file)),
};

for (const [name, damage] of Object.entries(DAMAGE)) {
  await t.test(`${name} is DATA_LOSS, and is left as it is`, async (t) => {
    const workDir = copyOfFixture();
    damage({ store: path.join(workDir, 'state.sqlite'), format: path.join(workDir, 'format.json') });
    const before = filesIn(workDir);
    const error = await failureOf(DispatchServer.start({ workDir }).then((server) => server.stop()));
    t.match(error, { code: 'DATA_LOSS', message: `The work directory ${workDir} is damaged` });
    t.ok(isDeepStrictEqual(filesIn(workDir), before));
  });
}

function load(workDir) {
  const storage = new WorkDir(workDir);
  try {
    return storage.load();
  } finally {
    storage.close();
  }
}

await t.test('a lost format file is harmless', async (t) => {
  const workDir = copyOfFixture();
  const expected = load(workDir);
  rmSync(path.join(workDir, 'format.json'));
  t.same(load(workDir), expected);
});

await t.test('a flipped byte in the store changes no record, or is DATA_LOSS and is left as it is', async (t) => {
  const workDir = copyOfFixture();
  const store = path.join(workDir, 'state.sqlite');
  const [sound, expected] = [readFileSync(store), load(workDir)];
  const random = seededRandom(1);
  // Much of a small store is unused zeros. EVERY_BYTE=1 tries those too, with more masks.
  const all = process.env.EVERY_BYTE !== undefined;
  const places = upTo(sound.length).filter((at) => all || at % 4096 < 120 || (sound[at] !== 0 && random() < 0.3));
  const outcomes = { refused: 0, harmless: 0, wrong: [] };
  for (const at of places) {
    for (const mask of all ? [1, 2, 3, 0x20, 0x80, 0xff] : [1 << Math.floor(random() * 8)]) {
      writeFileSync(store, sound);
      flip(store, at, mask);
      const before = filesIn(workDir);
      let outcome;
      try {
        outcome = isDeepStrictEqual(load(workDir), expected) ? 'harmless' : 'other records';
      } catch (error) {
        outcome = error.code === 'DATA_LOSS' ? 'refused' : `${error.code} ${error.message}`;
      }
      if (outcome === 'refused' && !isDeepStrictEqual(filesIn(workDir), before)) outcome = 'changed files';
      if (outcome in outcomes) outcomes[outcome]++;
      else outcomes.wrong.push(`byte ${at} ^ ${mask}: ${outcome}`);
    }
  }
  t.same(outcomes.wrong, []);
  t.ok(outcomes.refused > 100, `${outcomes.refused} refused, ${outcomes.harmless} harmless`);
});

await t.test('a damaged blob costs only its dataset, until that is registered again', async (t) => {
  const workDir = temporaryFolder();
  const blobs = path.join(workDir, 'blobs');
  const { service } = await startService(t, { workDir });
  const constant = (value) => Dataset.fromTensors(new Int32Array(50_000).fill(value));
  const first = async (datasetId) => (await fromDatasetId({ service, datasetId }).toArray())[0].data[0];
  const soundId = await registerDataset(service, constant(-1));
  const soundFile = path.join(blobs, readdirSync(blobs)[0]);

  const cases = Object.entries({
    flipped: (file) => flip(file, statSync(file).size - 10),
    'cut by 3 bytes': (file) => truncateSync(file, statSync(file).size - 3),
    emptied: (file) => truncateSync(file, 0),
    missing: (file) => rmSync(file),
    'swapped for another': (file) => copyFileSync(soundFile, file),
  });
  for (const [value, [name, damage]] of cases.entries()) {
    const known = readdirSync(blobs);
    const id = await registerDataset(service, constant(value));
    damage(
      path.join(
        blobs,
        readdirSync(blobs).find((file) => !known.includes(file)),
      ),
    );
    const before = filesIn(blobs);
    t.match(await failureOf(first(id)), { code: 'DATA_LOSS', message: /Register the dataset again/ }, name);
    t.ok(isDeepStrictEqual(filesIn(blobs), before));
    await registerDataset(service, constant(value));
    t.equal(await first(id), value);
  }
  t.equal(await first(soundId), -1);
});

await t.test('a blob that is missing at the start costs only its dataset, which says so', async (t) => {
  const workDir = copyOfFixture();
  rmSync(path.join(workDir, 'blobs'), { recursive: true });
  const { service } = await startService(t, { workDir });
  await t.rejects(fromDatasetId({ service, datasetId: 'triples' }).toArray(), /"triples" has lost a file/);
  t.same(await Dataset.range(3).distribute({ service }).toArray(), upTo(3));
});
