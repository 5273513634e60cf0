// A worker frees the held rows of a recipe when its reader leaves, perhaps while blocks made of them wait to be sent.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { range, startCluster, temporaryFolder } from '../../support/service.mjs';

t.test('a reader that leaves in the middle of a ticket costs the worker no thread', async (t) => {
  const { target: service } = await startCluster(t, { workers: 1, worker: { threads: 1 } });
  const path = join(temporaryFolder(t), 'numbers.txt');
  writeFileSync(path, range(400_000).join('\n'));
  // Tickets have grown long by the time that the lines come slowly.
  const dataset = Dataset.textLines(path)
    .filter((line) => line !== '')
    .skip(1)
    .map(async (line) => {
      const number = Number(line);
      if (number > 200_000) await new Promise((resolve) => setTimeout(resolve, 1));
      return [number, (globalThis.threadMark ??= process.hrtime.bigint())];
    })
    .distribute({ service });
  const marks = new Set();
  for (const last of [200_060, 200_110, 200_170]) {
    for await (const [number, mark] of dataset) {
      marks.add(mark);
      if (number < last) continue;
      await delay(20);
      break;
    }
  }
  t.equal(marks.size, 1);
});
