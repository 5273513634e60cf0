import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { readPage, userProject } from './pages.mjs';

const MANUAL = readdirSync(inRoot('docs'), { recursive: true })
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

const proseOf = (page) => readPage(page).replace(/^```.*?^```/gms, '');

const linksOf = (page) =>
  Array.from(proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g), ([link, file, anchor]) => ({
    link,
    target: file === '' ? page : join(dirname(page), file),
    anchor,
  }));

/** As on GitHub, where a second heading of one name gets a number. */
function anchorsOf(page) {
  const names = Array.from(proseOf(page).matchAll(/^#+ (.*)$/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
  return names.map((name, at) => {
    const earlier = names.slice(0, at).filter((other) => other === name).length;
    return earlier > 0 ? `${name}-${earlier}` : name;
  });
}

t.test("the README's example runs", async (t) => {
  const project = userProject(t);
  const photo = readFileSync(inRoot('test/builtins/fixtures/images/420.jpg'));
  for (let number = 0; number < 64; number++) project.write(`photos/cats/${number}.jpg`, photo);
  project.run(t, readPage('README.md'), 'js');
});

t.test('the first pipeline runs', async (t) => {
  userProject(t).run(t, readPage('docs/guides/first-pipeline.md'), 'js');
});

t.test('the API reference has every exported value', async (t) => {
  const headings = MANUAL.filter((page) => page.includes('/api/')).flatMap(anchorsOf);
  for (const entry of ['tensorfeed', 'tensorfeed/cluster', 'tensorfeed/testing']) {
    const missing = Object.keys((await import(entry)).default).filter((name) => !headings.includes(name.toLowerCase()));
    t.strictSame(missing, [], entry);
  }
});

t.test('every link leads to a page and a heading', async (t) => {
  const isBroken = ({ target, anchor }) =>
    !existsSync(inRoot(target)) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
  const broken = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...MANUAL].flatMap((page) =>
    linksOf(page)
      .filter(isBroken)
      .map(({ link }) => `${page} ${link}`),
  );
  t.strictSame(broken, []);
});

t.test('the index lists every page', async (t) => {
  const listed = ['docs/README.md', ...linksOf('docs/README.md').map(({ target }) => target)];
  t.strictSame(
    MANUAL.filter((page) => !listed.includes(page)),
    [],
  );
});
