import type { Command } from 'commander';
import { aDuration, aName, integerIn, satisfying } from '../../util/checks';
import { number, optionsOf } from '../flags';
import type { PreviewOptions } from './preview';

const DEFAULTS: PreviewOptions = { out: 'preview.html', count: 32, export: 'default', timeoutMs: 60_000 };
const MAX_COUNT = 1000;

const CHECKS = {
  // The file is replaced, so a slip must not name the module or the data.
  out: satisfying('a name that ends in .html', (value): value is string => /\.html?$/i.test(String(value))),
  count: integerIn(1, MAX_COUNT),
  export: aName,
  timeoutMs: aDuration,
};

export function addPreviewCommand(program: Command): void {
  program
    .command('preview')
    .description("write a page that shows the first examples of a module's Dataset, as a model will get them")
    .argument('<file>', 'the module. It may also export classNames')
    .option('--out <file>', `the page to write (default: ${DEFAULTS.out})`)
    .option(
      '--count <count>',
      `how many examples to show; each row of a batch is one (default: ${DEFAULTS.count})`,
      number,
    )
    .option('--export <name>', 'the export to show (default: the default export)')
    .option('--timeout-ms <ms>', `how long to read (default: ${DEFAULTS.timeoutMs})`, number)
    .action(async (file: string, flags: Partial<PreviewOptions>, command: Command) => {
      const options = optionsOf(command, CHECKS, () => ({ ...DEFAULTS, ...flags }));
      // eslint-disable-next-line @typescript-eslint/no-require-imports -- The servers start sooner without it.
      await (require('./preview') as typeof import('./preview')).preview(file, options);
      // The module may have left a timer or a socket open.
      process.exit(0);
    });
}
