import type { Element } from '../element/types';
import { native } from '../native/addon';

/** Data that a graph holds. It travels beside the graph, as a blob whose id follows from its contents. */
export class Constant<T = Element> {
  #id: string | undefined;
  #value: Promise<T> | undefined;

  private constructor(
    private readonly fetch: () => Promise<T> | T,
    private readonly identify: () => string,
  ) {}

  /** Nothing may change `value` afterwards. */
  static of<T>(value: T): Constant<T> {
    return new Constant(
      () => value,
      () => native.fingerprint(value),
    );
  }

  /** One that is fetched when it is first needed. */
  static stored<T>(id: string, fetch: (id: string) => unknown): Constant<T> {
    return new Constant(
      () => fetch(id) as Promise<T> | T,
      () => id,
    );
  }

  get id(): string {
    return (this.#id ??= this.identify());
  }

  load(): Promise<T> {
    this.#value ??= (async () => this.fetch())().catch((error: unknown) => {
      this.#value = undefined;
      throw error;
    });
    return this.#value;
  }
}
