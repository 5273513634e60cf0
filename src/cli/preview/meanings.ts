// Says in words what a field's numbers stand for: classes, the words of a vocabulary, or text.
import { isReal } from '../../element/dtype';
import { NDArray } from '../../element/ndarray';
import type { Leaf } from '../../element/types';
import type { Tokenizer } from '../../engine/builtins/tokenize';
import { shortened } from '../../util/text';
import type { Hints } from './hints';
import { formatNumber, valuesOf } from './values';

const LABEL_NAME = /(^|\.)(labels?|class|cls|target|ys?)$|^\[1\]$/i;
const TOKENS_NAME = /(^|\.)(tokens|input_?ids|ids|inputs|xs|labels|targets|ys)$/i;
/** Of a mixed or smoothed label. */
const MAX_CLASSES_NAMED = 3;
const MAX_CLASSES = 100_000;

export interface Meaning {
  /** For the page. */
  description: string;
  /** Whether the words say all that the numbers do. */
  replaces: boolean;
  /** In about `room` characters. Undefined for a value that it does not fit. */
  wordsFor(leaf: Leaf, room: number): Promise<string | undefined> | string | undefined;
}

/** The first numbers of a single value or a vector. */
function numbersIn(leaf: Leaf, most: number): number[] | undefined {
  if (typeof leaf === 'number' || typeof leaf === 'bigint') return [Number(leaf)];
  if (!(leaf instanceof NDArray) || !isReal(leaf.dtype) || leaf.shape.length > 1) return undefined;
  return valuesOf(leaf, most).map(Number);
}

/** A class's number, or a weight for each class. Without `names`, only weights need words. */
function labelOf(leaf: Leaf, names: readonly string[] | undefined): string | undefined {
  const numbers = numbersIn(leaf, MAX_CLASSES);
  if (numbers?.length === 1)
    return names?.[numbers[0]] === undefined ? undefined : `${names[numbers[0]]} (${numbers[0]})`;
  const areWeights = numbers?.every((weight) => weight >= 0) && Math.abs(numbers.reduce((a, b) => a + b, 0) - 1) < 0.01;
  if (!numbers || !areWeights || (names && names.length !== numbers.length)) return undefined;
  const least = numbers.reduce((a, b) => Math.min(a, b));
  const places = [...numbers.keys()].filter((at) => numbers[at] > (numbers.length === 2 ? 0 : least));
  if (places.length === 0 || places.length > MAX_CLASSES_NAMED) return undefined;
  const nameOf = (at: number): string => (names ? `${names[at]} (${at})` : `class ${at}`);
  return places
    .sort((a, b) => numbers[b] - numbers[a])
    .map((at) => nameOf(at) + (numbers[at] === 1 ? '' : `: ${formatNumber(Number(numbers[at].toPrecision(2)))}`))
    .join(', ');
}

function tokensMeaning(tokenizer: Tokenizer): Meaning {
  return {
    description: 'Token ids, with the text that ops.tokenize() has for them',
    replaces: false,
    async wordsFor(leaf, room) {
      const ids =
        leaf instanceof NDArray && leaf.shape.length === 1 && leaf.dtype.includes('int')
          ? numbersIn(leaf, room + 1)
          : undefined;
      // A negative id, such as the -100 that a loss ignores, is no token.
      return ids && shortened(await tokenizer.decode(ids.filter((id) => id >= 0 && id < 2 ** 31)), room);
    },
  };
}

function wordsMeaning({ words }: Hints['vocabularies'][number]): Meaning {
  return {
    description: 'Ids, with the values that ops.lookup() has for them',
    replaces: false,
    wordsFor(leaf, room) {
      const ids = numbersIn(leaf, room + 1);
      // ops.oneHot() may have followed.
      const isOneHot = ids?.length === words.length && words.length > 2 && ids.filter(Boolean).join() === '1';
      if (
        !ids?.every(Number.isInteger) ||
        (leaf instanceof NDArray && leaf.shape.length > 0 && !leaf.dtype.includes('int') && !isOneHot)
      )
        return undefined;
      const wordOf = (id: number): string => shortened(String(id in words ? words[id] : '?'), room);
      return shortened((isOneHot ? [ids.indexOf(1)] : ids).map(wordOf).join(' '), room);
    },
  };
}

/** What may give words for a field, the likeliest first. */
export function* meaningsOf(field: string, { classes, tokenizers, vocabularies }: Hints): Generator<Meaning> {
  const vocabulary = vocabularies.find((one) => one.field === field);
  if (vocabulary) yield wordsMeaning(vocabulary);
  const renamed = tokenizers.length === 1 && TOKENS_NAME.test(field) ? tokenizers[0] : undefined;
  const tokenizer = tokenizers.find((one) => one.field === field) ?? renamed;
  if (LABEL_NAME.test(field)) {
    const description = classes ? `Class, named by ${classes.origin}` : 'Weights of classes';
    yield { description, replaces: true, wordsFor: (leaf) => labelOf(leaf, classes?.names) };
  }
  if (tokenizer) yield tokensMeaning(tokenizer.load());
}
