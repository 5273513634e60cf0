import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';

/** Every file at or under a path, in a fixed order. */
export function filesUnder(start) {
  const stats = statSync(start, { throwIfNoEntry: false });
  if (!stats) return [];
  if (!stats.isDirectory()) return [start];
  return readdirSync(start)
    .sort()
    .flatMap((name) => filesUnder(path.join(start, name)));
}

/**
 * Runs `step` unless it has already succeeded on the same inputs. Keep the stamp among the step's outputs, so that
 * deleting them brings the step back.
 */
export function unlessFresh({ stamp, files = [], settings = [] }, step) {
  const hash = createHash('sha256').update(JSON.stringify(settings));
  for (const file of files.flatMap(filesUnder)) hash.update(`\0${file}\0`).update(readFileSync(file));
  const digest = hash.digest('hex');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === digest) return;

  rmSync(stamp, { force: true });
  step();
  mkdirSync(path.dirname(stamp), { recursive: true });
  writeFileSync(stamp, digest);
}
