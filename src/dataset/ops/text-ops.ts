import { messageOf, refuse } from '../../errors';
import { expandPaths } from '../../sources/paths';
import { readBytes, withFile } from '../../sources/storage';
import { aBoolean, checkOptions, integerIn } from '../../util/checks';
import { type Builtin, builtinOf } from './builtin-types';

const OWNER = 'ops.tokenize()';
const MAX_DEFINITION_BYTES = 256 << 20;

export interface TokenizeOptions {
  /** Adds what the tokenizer puts around a text, such as [CLS] and [SEP]. Default: true. */
  addSpecialTokens?: boolean;
  /** Cuts a text to this many tokens, with the special ones. Default: as the file says, which is mostly no limit. */
  maxLength?: number;
}

function definitionAt(path: string | URL): string {
  const paths = expandPaths(path, OWNER);
  if (paths.length > 1) refuse(`Expected one file for ${OWNER}, and ${paths.length} match`);
  const refuseFile = (reason: string): never =>
    refuse(
      `Expected a tokenizer.json of Hugging Face's for ${OWNER}, and ${paths[0]} ${reason}. Its Python package saves one with tokenizer.save()`,
    );
  const text = withFile(paths[0], (file) =>
    file.bytes > MAX_DEFINITION_BYTES
      ? refuseFile('is over 256 MiB')
      : new TextDecoder().decode(readBytes(file, 0, file.bytes)),
  );
  let model: { vocab?: unknown; dropout?: number | null } | undefined;
  try {
    model = (JSON.parse(text) as { model?: typeof model } | null)?.model;
  } catch (cause) {
    refuseFile(`is not JSON (${messageOf(cause)})`);
  }
  if (!model?.vocab) refuseFile('has no model with a vocabulary');
  if (model?.dropout)
    refuse(`The tokenizer in ${paths[0]} has dropout, whose draws no seed repeats. Set its "dropout" to null`);
  return text;
}

export const textOps = {
  /** A string's int32 ids, by a Hugging Face tokenizer.json. The file is read now, and travels with the pipeline. */
  tokenize(path: string | URL, options?: TokenizeOptions): Builtin<'int32', 'any'> {
    const { addSpecialTokens = true, maxLength } = checkOptions(options, OWNER, {
      addSpecialTokens: aBoolean,
      maxLength: integerIn(1, 2 ** 31),
    });
    return builtinOf({ name: 'tokenize', definition: definitionAt(path), addSpecialTokens, maxLength });
  },
};
