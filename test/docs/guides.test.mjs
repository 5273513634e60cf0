// The guide to Kubernetes runs in test/deploy, which has an API server.
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { pickUnusedPort } from 'tensorfeed/testing';
import { generatedImageFolder } from '../../examples/support/shape-images.mjs';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { needsS3, S3_ENV, startS3 } from '../support/s3.mjs';
import { startCluster } from '../support/service.mjs';
import { needsTfjs } from '../support/tfjs.mjs';
import { blocksOf, needsTorch, readPage, userProject } from './pages.mjs';

const guide = (name) => readPage(`docs/guides/${name}.md`);
const lines = (length, lineOf) => Array.from({ length }, (_, at) => `${lineOf(at)}\n`).join('');
const photos = await generatedImageFolder();

async function runInBoth(t, project, text) {
  await t.test('with TypeScript', async (t) => project.run(t, text, 'js'));
  await t.test('with PyTorch', needsTorch, async (t) => project.run(t, text, 'python'));
}

t.test('images', async (t) => {
  const project = userProject(t);
  project.link('photos', photos);
  await t.test('with TypeScript', needsTfjs, async (t) => {
    // That module does what the install page asks for on Node 23 and later.
    const prelude = `\`\`\`js\nimport '${inRoot('examples/support/tfjs-node.mjs')}';\n\`\`\`\n`;
    const printed = project.run(t, prelude + guide('images'), 'js');
    t.ok(Number(/(\d+)%/.exec(printed)?.[1]) >= 80, 'the model learns', { printed });
  });
  await t.test('with PyTorch', needsTorch, async (t) => project.run(t, guide('images'), 'python'));
});

t.test('text for a language model', async (t) => {
  const project = userProject(t);
  const words = ['<end>', 'river', 'engine', 'garden', 'const', 'return'];
  const vocab = Object.fromEntries(words.map((word, id) => [word, id]));
  const model = { type: 'WordLevel', vocab, unk_token: '<end>' };
  project.write('tokenizer.json', JSON.stringify({ version: '1.0', pre_tokenizer: { type: 'Whitespace' }, model }));
  for (const [name, phrase] of Object.entries({ web: 'river engine garden ', code: 'const return ' })) {
    const documentOf = (at) => JSON.stringify({ text: phrase.repeat(1 + (at % 90)), quality: (at % 10) / 10 });
    project.write(`${name}/0.jsonl`, lines(500, documentOf));
  }
  await runInBoth(t, project, guide('language-models'));
});

t.test('tables', async (t) => {
  const project = userProject(t);
  const shopOf = (at) => (at === 7 ? 'east' : ['north', 'north', 'south'][at % 3]);
  const rowOf = (at) => [at % 400, shopOf(at), at % 50 === 49 ? '' : 9.5 + (at % 13), 1 + (at % 4), at % 2].join();
  project.write('sales.csv', `customer,shop,price,units,returned\n${lines(2000, rowOf)}`);
  project.replay(t, blocksOf(guide('tables'), 'console')[0]);
  await runInBoth(t, project, guide('tables'));
});

t.test('training from S3', needsS3, async (t) => {
  const s3 = await startS3();
  t.teardown(() => s3.stop());
  const project = userProject(t, { ...S3_ENV, AWS_ENDPOINT_URL: s3.endpoint });
  for (const [label, name] of readdirSync(photos).entries()) {
    for (const file of readdirSync(path.join(photos, name))) {
      project.write(`${name}/${file}`, readFileSync(path.join(photos, name, file)));
      project.write(`${name}/${file.replace('png', 'cls')}`, String(label));
    }
    project.shell(t, `tar --sort=name -cf shard.tar ${name}`);
    await s3.put(`s3://data/photos/train-${label}.tar`, readFileSync(path.join(project.folder, 'shard.tar')));
  }
  await runInBoth(t, project, guide('s3'));
});

t.test('several trainers, with resume', async (t) => {
  const { target } = await startCluster(t);
  const loopback = { PET_MASTER_ADDR: '127.0.0.1', PET_MASTER_PORT: await pickUnusedPort(), GLOO_SOCKET_IFNAME: 'lo' };
  const project = userProject(t, { TENSORFEED_DISPATCHER: target, ...loopback });
  const text = guide('trainers');
  project.write('train.py', blocksOf(text, 'python')[0]);
  project.write('train.mjs', blocksOf(text, 'js')[0]);
  const [inPython, inTypeScript] = blocksOf(text, 'console');
  await t.test('with PyTorch', needsTorch, async (t) => project.replay(t, inPython));
  await t.test('with TypeScript', async (t) => project.replay(t, inTypeScript));
});
