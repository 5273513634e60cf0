// What earlier versions wrote of pipelines that read files. A failure here breaks users' checkpoints, caches and dataset
// ids, perhaps through a constant that was tuned: do not make the fixtures again.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import t from 'tap';
import { CACHED, describeGraph, enter, RESUMED, summaryOf } from '../fixtures/file-pipelines.mjs';
import { pull, read, scratch, startCluster } from '../helpers.mjs';

const fixtures = new URL('../fixtures/', import.meta.url);
const home = process.cwd();
await enter(scratch(t));
t.teardown(() => process.chdir(home));
const { target: service } = await startCluster(t);

for (const version of readdirSync(fixtures).filter((name) => /^v\d+$/.test(name))) {
  const { resumed, cached, graph } = JSON.parse(readFileSync(new URL(`${version}/files/expected.json`, fixtures)));

  t.test(`${version} states resume`, async (t) => {
    const resume = async (name, state) => summaryOf(await read(await RESUMED[name](service), { resume: state }));
    for (const [name, { state, rest }] of Object.entries(resumed))
      t.strictSame(await resume(name, state).catch(String), rest, name);
  });

  t.test(`the epoch of a ${version} state keeps its order through later states`, async (t) => {
    for (const name of ['a wide shuffle of many splits', 'a shuffle within flatMap']) {
      const iterator = RESUMED[name]().iterator({ resume: resumed[name].state });
      const first = await pull(iterator, 100);
      await iterator.return();
      const rest = await read(RESUMED[name]().distribute({ service }), { resume: iterator.state() });
      t.strictSame(summaryOf([...first, ...rest]), resumed[name].rest, name);
    }
  });

  // They were filled under another value of a variable that their functions read.
  t.test(`${version} disk caches that depend on the environment are filled anew`, async (t) => {
    const folder = scratch(t);
    cpSync(new URL(`${version}/files/cache`, fixtures), folder, { recursive: true });
    for (const [name, elements] of Object.entries(cached)) {
      const found = await read(CACHED[name](folder));
      t.strictSame(summaryOf(found.map(([line]) => [line, 'fixture'])), elements, name);
      t.ok(found.every(([, stamp]) => stamp === 'recomputed'));
    }
  });

  t.test(`a ${version} graph keeps its manifest and its id`, async (t) => {
    t.strictSame(await describeGraph(service), graph);
  });
}
