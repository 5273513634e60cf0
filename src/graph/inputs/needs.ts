import { FeedError } from '../../errors';
import type { Needs } from '../function-types';
import { checkVersions } from '../modules/import-graph';
import { variablesReadBy } from './environment';
import { allCodesOf, type PortableInputs } from './portable-inputs';

/** Undefined if it has none. */
export function needsOf(inputs: PortableInputs): Needs | undefined {
  const variables = variablesReadBy(allCodesOf(inputs), inputs.texts);
  const imports = [...inputs.modules].filter(([, { versions }]) => Object.keys(versions).length > 0);
  const needs: Needs = {};
  if (variables.length > 0) needs.variables = variables;
  if (inputs.codes.some(({ argv }) => argv)) needs.argv = true;
  if (imports.length > 0) needs.imports = Object.fromEntries(imports.map(([name, { versions }]) => [name, versions]));
  return Object.keys(needs).length > 0 ? needs : undefined;
}

const SEND_IT = 'read it into a constant outside the function, or pass it as an argument of fromModule()';

/** Throws unless this process has all of `needs`. */
export function checkNeeds({ variables = [], argv, imports = {} }: Needs, inputs: () => PortableInputs): void {
  const missing = variables.filter((name) => process.env[name] === undefined);
  if (missing.length > 0) {
    throw new FeedError(
      'FAILED_PRECONDITION',
      `A function reads ${missing.map((name) => `process.env.${name}`).join(', ')}, which the program that sent it has ` +
        `and this process lacks. Set it in the environment of every worker. To send its value instead, ${SEND_IT}`,
    );
  }
  if (argv) {
    throw new FeedError(
      'FAILED_PRECONDITION',
      `A function reads process.argv, which here is not that of the program that sent it. To send the value, ${SEND_IT}`,
    );
  }
  for (const [specifier, versions] of Object.entries(imports)) {
    const found = inputs().modules.get(specifier);
    if (found) checkVersions(versions, found.graph);
  }
}
