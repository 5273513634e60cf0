import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { TestCluster } from 'tensorfeed/testing';

export const range = (stop, start = 0) => Array.from({ length: stop - start }, (_, at) => start + at);
export const sorted = (numbers) => [...numbers].sort((a, b) => a - b);
export const times = (count, numbers) => sorted(range(count).flatMap(() => numbers));

/** A cluster that ends with the test. */
export async function startCluster(t, options) {
  const cluster = await TestCluster.start(options);
  t.teardown(() => cluster.stop());
  return cluster;
}

export function temporaryFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), 'tensorfeed-test-'));
  t.teardown(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** The next `count` elements, or all that are left. The iterator stays open. */
export async function read(iterator, count = Infinity) {
  const elements = [];
  while (elements.length < count) {
    const { done, value } = await iterator.next();
    if (done) break;
    elements.push(value);
  }
  return elements;
}

/** For a condition that no event announces. The test's timeout ends the wait. */
export async function until(condition) {
  while (!(await condition())) await delay(10);
}

/** Collects notices. `next(pattern)` resolves with the first that matches. */
export function noticeBoard() {
  const notices = [];
  const find = (pattern) => notices.find((text) => pattern.test(text));
  return {
    notices,
    onNotice: (text) => notices.push(text),
    next: (pattern) => until(() => find(pattern)).then(() => find(pattern)),
  };
}
