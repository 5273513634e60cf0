import { NDArray } from '../element/ndarray';
import { isBranch } from '../element/nest';
import type { Element } from '../element/types';
import { FeedError, invalid } from '../errors';
import { anything, checkOptions, isPlainObject } from '../util/checks';
import { loadTfjs } from './runtime';
import { toTensors } from './tensors';

/** A field's name or index, or several as a list or an object, for a model with several inputs or outputs. */
export type FieldChoice<Key = string | number> = Key | readonly Key[] | Readonly<Record<string, Key>>;

export interface TfjsOptions<Key = string | number, State = unknown> {
  /** The model's inputs: a field or an index, or a list or an object of them. Default: the whole element. */
  xs?: FieldChoice<Key>;
  /** The labels, named as `xs` is. */
  ys?: FieldChoice<Key>;
  /** What `state()` gave: the first epoch goes on from there. */
  resume?: State;
}

/** A dataset's epochs, one after another. */
export interface Epochs<State> {
  open(): AsyncIterator<Element>;
  state(): State;
}

/** What `fitDataset` and `evaluateDataset` take. */
export interface TfjsDataset<State = unknown> {
  /** Null at run time where the number of elements is unknown, as in tfjs's own datasets. */
  size: number;
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- Naming tfjs's types would make it a required dependency.
  iterator(): Promise<{ next(): Promise<IteratorResult<any>> }>;
  /** The place after the last batch that the model was given. After an epoch's end, that is the start of the next. */
  state(): State;
}

const isKey = (value: unknown): value is string | number => typeof value === 'string' || typeof value === 'number';

function aFieldChoice(value: unknown, subject: string): FieldChoice {
  const keys: unknown[] = Array.isArray(value) || isPlainObject(value) ? Object.values(value) : [value];
  if (keys.length === 0 || !keys.every(isKey))
    throw invalid("a field's name or index, or a list or an object of them", subject, value);
  return value as FieldChoice;
}

function choose(element: Element, choice: FieldChoice): Element {
  if (Array.isArray(choice)) return choice.map((key: string | number) => choose(element, key));
  if (!isKey(choice))
    return Object.fromEntries(Object.entries(choice).map(([name, key]) => [name, choose(element, key)]));
  if (isBranch(element) && Object.hasOwn(element, choice)) return (element as Record<string, Element>)[choice];
  const has = isBranch(element) ? `It has: ${Object.keys(element).join(', ')}` : 'It is a single value';
  throw new FeedError('INVALID_ARGUMENT', `toTfjs() found no field "${choice}" in the element. ${has}`);
}

/**
 * Makes each batch of scalars a column, as `model.fit()` does and `fitDataset()` does not. A loss would broadcast [n]
 * against an output of [n, 1], and so compare each prediction with every label.
 */
function asColumns(nest: Element): Element {
  if (Array.isArray(nest)) return nest.map(asColumns);
  if (isBranch(nest)) return Object.fromEntries(Object.entries(nest).map(([key, item]) => [key, asColumns(item)]));
  const isVector = nest instanceof NDArray && nest.shape.length === 1;
  return isVector ? new NDArray(nest.dtype, [nest.shape[0], 1], nest.data) : nest;
}

function forModel(element: Element): Element {
  if (Array.isArray(element) || !isBranch(element)) return element;
  return Object.fromEntries(
    Object.entries(element).map(([key, item]) => [key, key === 'xs' || key === 'ys' ? asColumns(item) : item]),
  );
}

/** Ends the job of a training that stopped early, if its dataset is never read again. */
const dropped = new FinalizationRegistry<AsyncIterator<Element>>((elements) => void elements.return?.());

export function toTfjsDataset<State>(
  epochsFrom: (resume: unknown) => Epochs<State>,
  size: number | null,
  options: unknown,
): TfjsDataset<State> {
  const onlyResumes = options === undefined || (isPlainObject(options) && Object.keys(options).join() === 'resume');
  const checks = { xs: aFieldChoice, ys: aFieldChoice, resume: anything };
  const { resume, ...named } = checkOptions(options, 'toTfjs()', checks, onlyResumes ? [] : ['xs']);
  const [fields, epochs] = [onlyResumes ? undefined : named, epochsFrom(resume)];
  const select = (element: Element): Element =>
    fields
      ? Object.fromEntries(Object.entries(fields).map(([name, choice]) => [name, choose(element, choice)]))
      : element;

  return {
    size: size as number,
    state: () => epochs.state(),
    iterator() {
      const tf = loadTfjs();
      const elements = epochs.open();
      const iterator = {
        next: async (): Promise<IteratorResult<unknown>> => {
          const result = await elements.next();
          if (result.done) return { done: true, value: null };
          try {
            return { done: false, value: toTensors(tf, forModel(select(result.value))) };
          } catch (error) {
            await elements.return?.();
            throw error;
          }
        },
      };
      dropped.register(iterator.next, elements);
      return Promise.resolve(iterator);
    },
  };
}
