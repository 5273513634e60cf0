import { lstatSync, realpathSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { FeedError } from '../../errors';

const STICKY_AND_OPEN = 0o1002;

function ancestry(path: string): string[] {
  return path === dirname(path) ? [] : [path, ...ancestry(dirname(path))];
}

/**
 * In a folder such as /tmp, anyone can take a name first and so decide what is read from it. This refuses a path that
 * leads through such an entry of another user. Elsewhere, whoever may write was chosen by the folder's owner.
 */
export function refuseIfPlanted(path: string): void {
  const uid = process.geteuid?.();
  for (const part of ancestry(resolve(path)).reverse()) {
    const entry = lstatSync(part, { throwIfNoEntry: false });
    if (!entry) return;
    const folder = statSync(dirname(part));
    if ((folder.mode & STICKY_AND_OPEN) === STICKY_AND_OPEN && ![0, uid, folder.uid].includes(entry.uid)) {
      throw new FeedError(
        'PERMISSION_DENIED',
        `${part} belongs to user ${entry.uid}, and lies where anyone could have put it. Choose a path of your own`,
      );
    }
    if (entry.isSymbolicLink()) refuseIfPlanted(realpathSync(part));
  }
}
