import { constants, PerformanceObserver } from 'node:perf_hooks';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { allocateArray, recycle } from '../../dist/element/memory.js';

t.test('large arrays that are given back start no full collection each', async (t) => {
  const kinds = [];
  const observer = new PerformanceObserver((list) => kinds.push(...list.getEntries().map(({ detail }) => detail.kind)));
  observer.observe({ entryTypes: ['gc'] });
  for (let round = 0; round < 60; round++) {
    const batch = allocateArray('uint8', [60 << 20]);
    // V8 weighs its memory as the heap grows. Each array dies at once, or they would need full collections of their own.
    for (let at = 0; at < 50_000; at++) t.context.filler = [round];
    await sleep(10);
    recycle(batch);
    await sleep(10);
  }
  await nextTurn();
  observer.disconnect();
  const full = kinds.filter((kind) => kind === constants.NODE_PERFORMANCE_GC_MAJOR).length;
  t.ok(full <= 6, `${full} full collections`);
});
