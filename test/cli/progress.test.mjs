import t from 'tap';
import { COMMAND, IMPORTS, projectMaker, run } from './helpers.mjs';

const file = projectMaker(t);
const ERASE = '\r\x1b[K';

// Programs get a clock that races or stands still, so that no test depends on how long its work takes.
const RACING = file('let now = 0; performance.now = () => (now += 1000);', 'racing.cjs');
const STOPPED = file('performance.now = () => 0;', 'stopped.cjs');

file(`id,word\n${Array.from({ length: 150_000 }, (_, at) => `${at},w${at % 7}\n`).join('')}`, 'rows.csv');

let programs = 0;
const program = (source) => file(IMPORTS + source, `${programs++}.mjs`);

/** Runs Node on a pseudo-terminal. `lines` are the progress lines that it drew, and `screen` what is left at the end. */
async function onTerminal(args, { clock = RACING, columns = 100, env, redirect = '' } = {}) {
  const words = [process.execPath, ...(clock ? ['--require', clock] : []), ...args].map((word) => `'${word}'`);
  const { status, stdout } = await run(
    'script',
    ['--quiet', '--return', '--command', `stty cols ${columns}; ${words.join(' ')} ${redirect}`, '/dev/null'],
    { cwd: file.folder, env: { ...process.env, SHELL: '/bin/sh', TERM: 'xterm', NO_COLOR: '1', ...env } },
  );
  const rows = stdout.split('\r\n').map((row) => row.split(ERASE));
  return {
    status,
    lines: rows.flatMap((parts) => parts.slice(0, -1)).filter(Boolean),
    screen: rows.map((parts) => parts.at(-1)).join('\n'),
  };
}

const sharesOf = (lines, label) =>
  lines.filter((line) => line.startsWith(`${label} [`)).map((line) => Number(/\] (\d+)% /.exec(line)[1]));

function checkBar(t, lines, label) {
  const shares = sharesOf(lines, label);
  t.ok(
    shares.some((share) => share > 0 && share < 100),
    `${label} shows work that is partly done`,
  );
  t.strictSame(
    shares,
    shares.toSorted((a, b) => a - b),
    `${label} never goes back`,
  );
}

t.test('long work draws a bar, and leaves only what the program prints', async (t) => {
  const { status, lines, screen } = await onTerminal([
    program(`
      const indexed = Dataset.csv('rows.csv', { indexed: true });
      const streamed = Dataset.csv('rows.csv', { indexed: false });
      console.log((await indexed.summarize('id')).id.max, await streamed.count());
      console.log((await streamed.batch(5000).vocabulary('word')).length);
      console.log(await indexed.take(20).writeTFRecord('rows.tfrecord'));
      console.log(await indexed.take(20).save('saved', { format: 'parquet' }));
      const [part] = (await Dataset.listFiles('saved/*.parquet').toArray());
      for (const name of ['a', 'b']) (await import('node:fs')).copyFileSync(part, name + '.parquet');
      Dataset.parquet('*.parquet');`),
  ]);
  t.equal(status, 0);
  t.equal(screen, '149999 150000\n7\n20\n20\n');
  for (const label of ['Indexing', 'Summarizing', 'Counting', 'Writing', 'Reading footers']) checkBar(t, lines, label);
  t.match(lines.join('\n'), /^Writing \[#{12}-{12}\] 50% 10 records, \d+ \w+ left$/m);
  t.match(lines.join('\n'), /^Saving \[#+\] 100% 20 elements/m);
  t.match(lines.join('\n'), /^Building a vocabulary: [12]\d elements, \d+ /m, 'with no total, it counts');
});

t.test('inspect draws one for a streamed file, within a narrow terminal', async (t) => {
  const args = [COMMAND, 'inspect', 'rows.csv', '--options', '{"indexed": false}'];
  const { lines, screen } = await onTerminal(args, { columns: 60 });
  checkBar(t, lines, 'Inspecting');
  t.ok(lines.every((line) => line.length < 60));
  t.match(screen, /^rows.csv: csv, 150000 elements\n/);
});

t.test('by the real clock it moves while nothing arrives, and gives way to notices and errors', async (t) => {
  const source = `
    const slow = Dataset.range(3).map(async (n) => {
      await new Promise((resolve) => setTimeout(resolve, n === 0 ? 1300 : 250));
      throw new Error('bad ' + n);
    });
    await Promise.all([slow.ignoreErrors().summarize(), Dataset.range(9).summarize()]).catch(({ code }) => console.log(code));
    await Dataset.range(1).concatenate(slow).summarize().catch(({ code }) => console.log(code));`;
  const { lines, screen } = await onTerminal([program(source)], { clock: null });
  t.match(lines[0], /^Summarizing.* 0 elements/);
  t.match(screen, /^tensorfeed: ignoreErrors\(\) dropped an element/);
  t.notMatch(screen, /Summarizing/);
});

t.test('nothing is drawn for quick work, off a terminal, or when it is turned off', async (t) => {
  const counting = [program("console.log(await Dataset.csv('rows.csv', { indexed: true }).count());")];
  const quiet = { status: 0, lines: [], screen: '150000\n' };
  t.strictSame(await onTerminal(counting, { clock: STOPPED }), quiet);
  t.strictSame(await onTerminal(counting, { redirect: '2>&1 | cat' }), quiet);
  t.strictSame(await onTerminal(counting, { env: { TENSORFEED_PROGRESS: '0' } }), quiet);
  t.strictSame(await onTerminal(counting, { env: { TERM: 'dumb' } }), quiet);
  t.strictSame((await onTerminal([COMMAND, 'inspect', 'rows.csv', '--log-format', 'json'])).lines, []);
});
