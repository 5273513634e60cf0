import type { Command } from 'commander';
import { addDemoCommand } from './demo/command';
import { addInspectCommand } from './inspect/command';
import { addPreviewCommand } from './preview/command';
import { addRegisterCommand } from './register';
import { addServerCommands } from './servers/commands';
import { addStatusCommand } from './status/command';

/** Adds the commands that need the native core. */
export function addCommands(program: Command): void {
  addServerCommands(program);
  addStatusCommand(program);
  addRegisterCommand(program);
  addInspectCommand(program);
  addPreviewCommand(program);
  addDemoCommand(program);
}
