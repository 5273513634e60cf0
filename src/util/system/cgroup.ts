import { readFileSync } from 'node:fs';
import { join } from 'node:path';

/** Empty where there is no such file. */
export function readSetting(folder: string, name: string): string {
  try {
    return readFileSync(join(folder, name), 'utf8').trim();
  } catch {
    return '';
  }
}

/** Where a controller's limits on this process may lie: its control group and all above it, in version 1 or 2. */
export function cgroupFolders(controller: string, root: string): string[] {
  return readSetting(join(root, 'proc/self'), 'cgroup')
    .split('\n')
    .flatMap((line) => {
      const [, controllers = '', ...group] = line.split(':');
      if (controllers !== '' && !controllers.split(',').includes(controller)) return [];
      const steps = group.join(':').split('/');
      // Under version 1, the folder's name may list the controllers in another order, and each name then links to it.
      return (controllers === '' ? [''] : [controllers, controller]).flatMap((mount) =>
        steps.map((_, depth) => join(root, 'sys/fs/cgroup', mount, ...steps.slice(0, depth + 1))),
      );
    });
}
