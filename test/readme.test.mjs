import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import t from 'tap';

const root = new URL('..', import.meta.url);

t.test("the README's example prints what its comments say", async (t) => {
  const [, program] = /```js\n(.*?)```/s.exec(readFileSync(new URL('README.md', root), 'utf8'));
  const promised = [...program.matchAll(/^console\.log.* \/\/ (.*)$/gm)].map(([, line]) => line);
  const printed = execFileSync(process.execPath, ['--input-type=module'], {
    cwd: root,
    input: program,
    encoding: 'utf8',
  });
  t.equal(promised.length, 2);
  t.strictSame(printed.trimEnd().split('\n'), promised);
});
