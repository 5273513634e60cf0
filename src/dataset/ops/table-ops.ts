import { REAL_DTYPES, type RealDType } from '../../element/dtype';
import { describe, invalid, refuse } from '../../errors';
import type { Vocabulary } from '../../graph/builtin';
import { keyOf } from '../../graph/condition';
import { aName, checkOptions, integerIn, listOf, oneOf } from '../../util/checks';
import { type Builtin, builtinOf, type Stack } from './builtin-types';

function aVocabulary(given: unknown): Vocabulary {
  const subject = 'the vocabulary of ops.lookup()';
  if (!Array.isArray(given)) throw invalid('a list, such as the awaited result of vocabulary(),', subject, given);
  const keys = new Set<unknown>();
  return Array.from(given as unknown[], (word) => {
    if (!['string', 'number', 'bigint', 'boolean'].includes(typeof word) || Number.isNaN(word))
      throw invalid('strings, numbers or booleans', subject, word);
    if (keys.has(keyOf(word))) refuse(`${describe(word)} is twice in ${subject}. Each value needs one id`);
    keys.add(keyOf(word));
    return word as Vocabulary[number];
  });
}

export const tableOps = {
  /** Each value's place in `vocabulary`, as int32. Any other value, or null, gives `unknown`, or else an error. */
  lookup(vocabulary: Readonly<Vocabulary>, options?: { unknown?: number }): Builtin<'int32', 'any'> {
    const { unknown } = checkOptions(options, 'ops.lookup()', { unknown: integerIn(-(2 ** 31), 2 ** 31 - 1) });
    return builtinOf({ name: 'lookup', vocabulary: aVocabulary(vocabulary), unknown });
  },

  /** One vector from a row's `fields`, or one matrix from a batch's, as float32 unless `dtype` says. It takes their place. */
  stack<const Field extends string, D extends RealDType = 'float32'>(
    fields: readonly Field[],
    options?: { dtype?: D },
  ): Stack<NoInfer<D>, Field> {
    const { dtype = 'float32' } = checkOptions(options, 'ops.stack()', { dtype: oneOf(REAL_DTYPES) });
    const names = listOf(aName)(fields, 'the fields of ops.stack()');
    if (names.length === 0) throw invalid('at least one name', 'the fields of ops.stack()', fields);
    return builtinOf({ name: 'stack', fields: names, dtype }) as Stack<D, Field>;
  },
};
