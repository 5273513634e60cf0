import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { inRoot } from '../scripts/lib/paths.mjs';
import { temporaryFolder } from './support/service.mjs';

const read = (page) => readFileSync(inRoot(page), 'utf8');

for (const page of ['README.md', 'docs/guides/first-pipeline.md']) {
  t.test(`the examples of ${page} print what their comments say`, async (t) => {
    const program = Array.from(read(page).matchAll(/```js\n(.*?)```/gs), ([, code]) => code).join('\n');
    const promised = Array.from(program.matchAll(/console\.log.* \/\/ (.*)$/gm), ([, line]) => line);
    const printed = execFileSync(process.execPath, ['--input-type=module'], {
      cwd: temporaryFolder(t),
      input: program.replace("'tensorfeed'", JSON.stringify(import.meta.resolve('tensorfeed'))),
      encoding: 'utf8',
    });
    t.strictSame(printed.trimEnd().split('\n'), promised);
  });
}

t.test('the API page has every exported value', async (t) => {
  for (const entry of ['tensorfeed', 'tensorfeed/cluster', 'tensorfeed/testing']) {
    const names = Object.keys((await import(entry)).default);
    t.strictSame(
      names.filter((name) => !read('docs/reference/api.md').includes(`\`${name}\``)),
      [],
      entry,
    );
  }
});

t.test('every link leads to a page and a heading', async (t) => {
  const anchorsOf = (page) =>
    Array.from(read(page).matchAll(/^#+ (.*)$/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = [
    'README.md',
    'CHANGELOG.md',
    ...readdirSync(inRoot('docs'), { recursive: true })
      .filter((name) => name.endsWith('.md'))
      .map((name) => `docs/${name}`),
  ].flatMap((page) =>
    Array.from(read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g))
      .filter(([, file, anchor]) => {
        const target = file === '' ? page : join(dirname(page), file);
        return !existsSync(inRoot(target)) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
      })
      .map(([link]) => `${page} ${link}`),
  );
  t.strictSame(broken, []);
});
