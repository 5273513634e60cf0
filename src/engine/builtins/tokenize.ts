import { createRequire } from 'node:module';
import type * as Library from 'tokenizers';
import { NDArray } from '../../element/ndarray';
import type { Element } from '../../element/types';
import { describe, FeedError, messageOf, refuse } from '../../errors';
import type { StepOf } from '../../graph/builtin';
import { native } from '../../native/addon';
import { locate } from '../../tfjs/packages';
import type { Block } from '../blocks/block';
import type { Work } from './work';

const PACKAGE = 'tokenizers';
/** How much text one call takes. The library keeps some forty times that until V8 collects its results. */
const CALL_CHARACTERS = 1 << 18;
const HELD_BYTES_PER_CHARACTER = 40;

const held = new FinalizationRegistry<number>((bytes) => native.adjustExternalMemory(-bytes));

function loadLibrary(): typeof Library {
  const path = locate(PACKAGE);
  if (path) return createRequire(__filename)(path) as typeof Library;
  throw new FeedError(
    'FAILED_PRECONDITION',
    `ops.tokenize() needs Hugging Face's package ${PACKAGE} wherever it runs. Install it with: npm install ${PACKAGE}`,
  );
}

function aText(leaf: Element): string {
  const text = leaf instanceof NDArray && leaf.dtype === 'string' && leaf.shape.length === 0 ? leaf.data[0] : leaf;
  if (typeof text === 'string') return text;
  const isBatch = leaf instanceof NDArray && leaf.dtype === 'string';
  return refuse(
    `Expected a string for ops.tokenize(), received ${describe(leaf)}${isBatch ? '. Put it before batch()' : ''}`,
  );
}

/** Runs a tokenizer.json through Hugging Face's library. */
export class Tokenizer {
  readonly #own: Library.Tokenizer;
  readonly #options: Library.EncodeOptions;
  /** Padding in one call would make a text's ids depend on its neighbours. */
  readonly #pads: boolean;

  constructor(definition: string, { addSpecialTokens, maxLength }: StepOf<'tokenize'>) {
    const library = loadLibrary();
    try {
      this.#own = library.Tokenizer.fromString(definition);
      if (maxLength !== undefined) this.#own.setTruncation(maxLength);
    } catch (cause) {
      throw new FeedError('INVALID_ARGUMENT', `The tokenizer of ops.tokenize() cannot be loaded: ${messageOf(cause)}`, {
        cause,
      });
    }
    this.#options = { addSpecialTokens };
    this.#pads = Boolean((JSON.parse(definition) as { padding?: unknown }).padding);
  }

  /** The ids of each element of a field. */
  async encode(field: Block, work: Work): Promise<Block> {
    const texts = work.each(field.views(), aText);
    const ids = new Array<NDArray | undefined>(texts.length).fill(undefined);
    let [places, characters]: [number[], number] = [[], 0];
    for (const [at, text] of texts.entries()) {
      if (text !== undefined) places.push(at);
      characters += text?.length ?? 0;
      if (places.length === 0 || (characters < CALL_CHARACTERS && at < texts.length - 1)) continue;
      const encodings = await this.#encodings(places.map((place) => texts[place] as string));
      for (const [own, encoding] of encodings.entries()) {
        if (encoding instanceof Error) {
          work.fail(places[own], new FeedError('INVALID_ARGUMENT', encoding.message));
          continue;
        }
        const values = Int32Array.from(encoding.getIds());
        ids[places[own]] = new NDArray('int32', [values.length], values);
      }
      native.adjustExternalMemory(HELD_BYTES_PER_CHARACTER * characters);
      held.register(encodings[0], HELD_BYTES_PER_CHARACTER * characters);
      [places, characters] = [[], 0];
    }
    return work.replace(field, ids);
  }

  /** The text that ids stand for, with its special tokens. */
  decode(ids: number[]): Promise<string> {
    return this.#own.decode(ids, false);
  }

  async #encodings(texts: string[]): Promise<(Library.Encoding | Error)[]> {
    const together = this.#pads ? undefined : await this.#own.encodeBatch(texts, this.#options).catch(() => undefined);
    // A text that cannot be encoded fails by itself.
    return (
      together ??
      Promise.all(
        texts.map((text) =>
          this.#own.encode(text, null, this.#options).catch((error: unknown) => new Error(messageOf(error))),
        ),
      )
    );
  }
}
