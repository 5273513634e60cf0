import { type Command, InvalidArgumentError } from 'commander';
import { messageOf, withoutSecrets } from '../../errors';
import { aCount } from '../../util/checks';
import { keepingAlive } from '../../util/event-loop';
import { notice } from '../../util/notice';
import { number, optionsOf } from '../flags';
import { FORMATS, type InspectOptions, inspectPath } from './file';
import { asJson, asText } from './output';

const DEFAULT_ROWS = 3;

interface Flags extends Partial<InspectOptions> {
  json?: boolean;
}

async function inspect(paths: string[], { json, rows = DEFAULT_ROWS, ...options }: Flags): Promise<void> {
  const reports: object[] = [];
  for (const path of paths) {
    try {
      const report = await keepingAlive(inspectPath(path, { rows, ...options }));
      if (!json) console.log(`${reports.length > 0 ? '\n' : ''}${asText(report)}`);
      reports.push(report);
      if (report.damaged > 0) process.exitCode = 1;
    } catch (error) {
      notice(messageOf(error));
      reports.push({ path: withoutSecrets(path), error: messageOf(error) });
      process.exitCode = 1;
    }
  }
  if (json) console.log(asJson(reports));
}

export function addInspectCommand(program: Command): void {
  const command = program.command('inspect');
  command
    .description('show the format, fields, count and first rows of data files, folders or URLs')
    .argument('<file...>')
    .option('--json', 'print a JSON array, with an object for each file')
    .option('--rows <count>', `how many rows to show (default: ${DEFAULT_ROWS})`, number)
    .addOption(
      command.createOption('--format <name>', 'the format (default: told by contents and name)').choices(FORMATS),
    )
    .option('--options <json>', `options for the format's source, as in '{"encoding": "windows-1252"}'`, parseOptions)
    .action((paths: string[], flags: Flags) =>
      inspect(
        paths,
        optionsOf(command, { rows: aCount }, () => flags),
      ),
    );
}

function parseOptions(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new InvalidArgumentError(`Expected JSON: ${messageOf(error)}.`);
  }
}
