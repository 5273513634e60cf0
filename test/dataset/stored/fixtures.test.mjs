// What earlier versions wrote. A failure here breaks users' checkpoints and caches: do not make the fixtures again.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import t from 'tap';
import { CACHED, GOLDEN, RESUMED } from '../fixtures/pipelines.mjs';
import { read, scratch } from '../helpers.mjs';

const fixtures = new URL('../fixtures/', import.meta.url);

for (const version of readdirSync(fixtures).filter((name) => /^v\d+$/.test(name))) {
  const { resumed, cached, golden } = JSON.parse(readFileSync(new URL(`${version}/expected.json`, fixtures)));

  t.test(`${version} states resume`, async (t) => {
    for (const [name, { state, rest }] of Object.entries(resumed))
      t.strictSame(await read(RESUMED[name](), { resume: state }), rest, name);
  });

  // They were filled under another value of a variable that their functions read.
  t.test(`${version} disk caches that depend on the environment are filled anew`, async (t) => {
    const folder = scratch(t);
    cpSync(new URL(`${version}/cache`, fixtures), folder, { recursive: true });
    for (const [name, elements] of Object.entries(cached))
      t.strictSame(
        await read(CACHED[name](folder)),
        JSON.parse(JSON.stringify(elements).replaceAll('fixture', 'recomputed')),
        name,
      );
  });

  t.test(`${version} seeds give the same draws`, async (t) => {
    for (const [name, elements] of Object.entries(golden))
      t.strictSame(await read(GOLDEN[name](), { epoch: 1 }), elements, name);
  });
}
