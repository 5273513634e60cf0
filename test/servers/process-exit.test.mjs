import t from 'tap';
import { Dataset } from 'tensorfeed';
import { fixture, run, startService, upTo } from './helpers.mjs';

const { service } = await startService(t);
const scene = (t, kind, ending) => run(t, [fixture('scene.cjs'), kind === 'remote' ? service : kind, ending]);
const quietly = (stdout) => ({ status: 0, stdout: `${stdout}\n`, stderr: '' });

await t.test('a program that reads to the end exits by itself', async (t) => {
  for (const kind of ['remote', 'local']) t.same(await scene(t, kind, 'finish'), quietly('0,1,2'), kind);
});

await t.test('a program that breaks out of an endless dataset exits by itself', async (t) => {
  for (const kind of ['remote', 'in-process']) t.same(await scene(t, kind, 'break'), quietly('streaming'), kind);
});

await t.test('a program that abandons its iterators exits by itself', async (t) => {
  for (const kind of ['remote', 'cluster']) t.same(await scene(t, kind, 'abandon'), quietly('streaming'), kind);
});

await t.test('process.exit() in mid-stream gives its status', async (t) => {
  for (const kind of ['remote', 'in-process']) {
    t.same(await scene(t, kind, 'exit'), { ...quietly('streaming'), status: 7 }, kind);
  }
});

await t.test('an uncaught error in mid-stream ends the program as any other does', async (t) => {
  for (const kind of ['local', 'in-process']) {
    const { status, stderr } = await scene(t, kind, 'throw');
    t.equal(status, 1, kind);
    t.match(stderr, /Error: uncaught on purpose/);
  }
});

await t.test('terminating a thread while it streams leaves the process sound', async (t) => {
  for (const kind of ['remote', 'in-process']) t.same(await scene(t, kind, 'terminate'), quietly('terminated'), kind);
});

await t.test('terminating a thread inside the native core leaves the process sound', async (t) => {
  t.same(await run(t, [fixture('terminate-in-native.cjs')]), quietly('terminated'));
});

await t.test("servers run from inside a user's thread", async (t) => {
  for (const kind of ['in-process', 'local']) t.same(await scene(t, kind, 'thread'), quietly('0,1,2'), kind);
});

await t.test('servers run from `node -e` with require, and from --input-type=module with import', async (t) => {
  const names = '{ Dataset, DispatchServer, WorkerServer }';
  const program = `(async () => {
    const dispatcher = await DispatchServer.start();
    const worker = await WorkerServer.start({ dispatcherAddress: dispatcher.target, threads: 1 });
    const factor = 2;
    for (const service of [dispatcher.target, 'local'])
      console.log(String(await Dataset.range(3).map((x) => x * factor).distribute({ service }).toArray()));
    await worker.stop();
    await dispatcher.stop();
  })()`;
  const expected = quietly('0,2,4\n0,2,4');
  t.same(await run(t, ['-e', `const ${names} = require('tensorfeed'); ${program}`]), expected);
  t.same(await run(t, ['--input-type=module', '-e', `import ${names} from 'tensorfeed'; ${program}`]), expected);
});

await t.test('the service outlives all those readers', async (t) => {
  t.same(await Dataset.range(3).distribute({ service }).toArray(), upTo(3));
});
