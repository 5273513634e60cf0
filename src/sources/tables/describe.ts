import { NDArray } from '../../element/ndarray';
import { FeedError, refuse } from '../../errors';
import { type Condition, type Literal, testOf } from '../../graph/condition';
import { Constant } from '../../graph/constant';
import type { ColumnType, TableArgs, TableIndex } from '../../graph/file-args';
import type { NodeOf } from '../../graph/node';
import { withProgress } from '../../util/progress';
import type { Look } from '../ahead';
import { freezeByFooters } from '../frozen';
import { absolute, expandPaths, filesUnder, type Paths, patternsOf } from '../paths';
import { type ByteReader, listed } from '../storage';
import { commonType, isSupported, nameOfType } from './column-type';
import type { ByteRange, Footer, TableFormat } from './format';
import { tableFormatOf } from './formats';
import { asDamage } from './in-column';
import { type Partition, type Partitions, partitionsOf } from './partitions';
import { prunersOf, settle } from './pruning';

type Conditions = readonly Condition<Literal | Date>[];

export interface TableChoice {
  columns?: readonly string[];
  where?: Conditions;
}

/** Writers keep their own notes in names that begin with a dot or an underscore. Hive gives its files no ending. */
export function tableFilesIn(folder: string, { ending }: Pick<TableFormat, 'ending'>): string[] {
  const visible = filesUnder(folder).filter(([, names]) =>
    names.every((name) => !/^[._]/.test(name) || /^_[^=]*=/.test(name)),
  );
  const named = visible.filter(([path]) => ending.test(path));
  return (named.length > 0 ? named : visible.filter(([, names]) => !names[names.length - 1].includes('.'))).map(
    ([path]) => path,
  );
}

/** What is kept of a footer, which may take megabytes. */
interface Digest {
  types: Map<string, ColumnType>;
  schema: string;
  partition: Partition;
  pieces: { first: number; rows: number; bytes: number; ranges: ByteRange[] }[];
}

/** Decides, from the first file, which columns are read. */
class Selection {
  #first: { path: string; names: string[]; usual: Set<string> } | undefined;
  readonly #pruners: ReturnType<typeof prunersOf>[];

  constructor(
    private readonly choice: TableChoice,
    private readonly partitions: Partitions,
  ) {
    this.#pruners = (choice.where ?? []).map(prunersOf);
  }

  get columns(): string[] {
    return this.#first?.names ?? [];
  }

  /** The columns that stay, if others are read only for `where` to test. */
  get kept(): string[] | undefined {
    const kept = new Set(this.choice.columns ?? this.#first?.usual);
    return kept.size < this.columns.length ? [...kept] : undefined;
  }

  digest(path: string, footer: Footer): Digest {
    const [inFile, chosen] = [new Map(footer.fields), this.choice.columns];
    const types = new Map([...inFile, ...[...this.partitions.types].filter(([name]) => !inFile.has(name))]);
    const pruners = this.#pruners.map((prunerFor) => prunerFor(types));
    const usual = [...types.keys()].filter((name) => inFile.has(name) || this.partitions.usual.has(name));
    const model = (this.#first ??= {
      path,
      usual: new Set(usual),
      names: [...new Set([...(chosen ?? usual), ...pruners.map(({ column }) => column)])],
    });
    const { names } = model;

    const differing =
      names.find((name) => !types.has(name)) ?? (chosen ? undefined : usual.find((name) => !model.usual.has(name)));
    if (differing !== undefined && path === model.path)
      refuse(`${path} has no column "${differing}". Its columns are ${listed(usual)}`);
    if (differing !== undefined)
      refuse(
        `Only one of ${model.path} and ${path} has the column "${differing}". Choose some that all files have with the option "columns"`,
      );
    if (names.length === 0) refuse(`${path} has no columns`);
    const stored = names.filter((name) => inFile.has(name));
    checkReadable(path, new Set(stored), footer);

    let first = 0;
    const pieces = footer.pieces.flatMap((piece) => {
      const { rows } = piece;
      if (!(Number.isSafeInteger(rows) && rows >= 0)) throw new Error('it has an impossible number of rows');
      first += rows;
      if (rows === 0 || !pruners.every((mayPass) => mayPass(piece))) return [];
      return [{ first: first - rows, rows, bytes: piece.bytesOf(stored), ranges: piece.rangesOf(stored) }];
    });
    const folders = this.partitions.byPath.get(path) as Partition;
    const partition = Object.fromEntries(
      names.filter((name) => !inFile.has(name)).map((name) => [name, folders[name]]),
    );
    return {
      types: new Map(names.map((name) => [name, types.get(name) as ColumnType])),
      schema: footer.schemaOf(stored),
      partition,
      pieces,
    };
  }
}

function checkReadable(path: string, names: Set<string>, { fields }: Footer): void {
  const [fix, seen] = ['Leave it out with the option "columns"', new Set<string>()];
  for (const [name, type] of fields.filter(([other]) => names.has(other))) {
    if (seen.has(name)) refuse(`${path} has two columns named "${name}". ${fix}`);
    seen.add(name);
    if (!isSupported(type))
      throw new FeedError(
        'UNIMPLEMENTED',
        `Column "${name}" of ${path} has the type ${nameOfType(type)}, which tensorfeed cannot read. ${fix}`,
      );
  }
}

/** The type of each column in all files. */
function commonTypes(digests: Digest[], paths: string[]): Map<string, ColumnType> {
  const types = new Map(digests[0].types);
  for (const [at, digest] of digests.entries()) {
    for (const [name, known] of types) {
      const own = digest.types.get(name) as ColumnType;
      const common = commonType(known, own);
      if (!common) {
        refuse(
          `Column "${name}" is ${nameOfType(own)} in ${paths[at]}, and ${nameOfType(known)} in the files before it. ` +
            'Leave it out with the option "columns", or read each kind on its own and concatenate() them',
        );
      }
      types.set(name, common);
    }
  }
  return types;
}

function indexOf(digests: Digest[]): TableIndex {
  const [schemas, splits, ranges] = [new Map<string, number>(), [] as number[], [] as number[]];
  const files = digests.map(({ schema, partition, pieces }, file) => {
    for (const { first, rows, bytes, ranges: own } of pieces) {
      for (const range of own) ranges.push(...range);
      splits.push(file, first, rows, bytes, ranges.length / 3);
    }
    if (!schemas.has(schema)) schemas.set(schema, schemas.size);
    return { schema: schemas.get(schema) ?? 0, partition };
  });
  const table = (numbers: number[], width: number): NDArray<'float64'> =>
    new NDArray('float64', [numbers.length / width, width], Float64Array.from(numbers));
  return { schemas: [...schemas.keys()], files, splits: table(splits, 5), ranges: table(ranges, 3) };
}

/** The files whose folders' names pass the conditions on them. One stays in any case, to say what the columns are. */
function passingFolders(
  paths: string[],
  { byPath, types }: Partitions,
  format: TableFormat,
  where: Conditions,
): string[] {
  const onKeys = where.filter(
    ({ column, values }) => types.has(column) && !values.some((value) => value instanceof Date),
  );
  if (onKeys.length === 0) return paths;
  // A column in the files goes before a folder of its name.
  const [{ fields }] = freezeByFooters(paths.slice(0, 1), (file) => footerOf(file, format, (footer) => footer)).found;
  const tests = onKeys
    .filter(({ column }) => !fields.some(([name]) => name === column))
    .map((condition) => ({ column: condition.column, test: testOf(settle(condition, types)) }));
  const passing = paths.filter((path) => tests.every(({ column, test }) => test(byPath.get(path)?.[column])));
  return passing.length > 0 ? passing : paths.slice(0, 1);
}

function* footerOf<T>(file: ByteReader, format: TableFormat, use: (footer: Footer) => T): Look<T> {
  try {
    return use(yield* format.look(file));
  } catch (error) {
    throw asDamage(file.path, error);
  }
}

/** Reads the footers, and leaves out what `where` cannot need. The conditions that it gives must still test each row. */
export function describeTable(
  given: Paths,
  name: TableArgs['format'],
  choice: TableChoice,
): { node: NodeOf<'table'>; conditions: Condition[]; kept?: string[] } {
  const [format, owner] = [tableFormatOf(name), `${name}()`];
  const all = expandPaths(given, owner, (folder) => tableFilesIn(folder, format));
  const partitions = partitionsOf(patternsOf(given, owner).map(absolute), all);
  const paths = passingFolders(all, partitions, format, choice.where ?? []);
  const selection = new Selection(choice, partitions);
  let done = 0;
  const { files, found } = withProgress('Reading footers', 'file', (report) =>
    freezeByFooters(paths, (file) =>
      footerOf(file, format, (footer) => {
        report(++done, done / paths.length);
        const digest = (): Digest => selection.digest(file.path, footer);
        // Footers arrive in any order, and the first file decides.
        const made = file.path === paths[0] || selection.columns.length > 0 ? digest() : undefined;
        return made ? () => made : digest;
      }),
    ),
  );
  const digests = found.map((digest, at) => {
    try {
      return digest();
    } catch (error) {
      throw asDamage(paths[at], error);
    }
  });
  const [types, index] = [commonTypes(digests, paths), indexOf(digests)];
  const pieces = digests.flatMap((digest) => digest.pieces);
  const args = {
    format: name,
    columns: selection.columns,
    splits: pieces.length,
    count: pieces.reduce((sum, { rows }) => sum + rows, 0),
  };
  const conditions = (choice.where ?? []).map((condition) => settle(condition, types));
  const node: NodeOf<'table'> = { op: 'table', inputs: [], args, files, data: Constant.of(index) };
  return { node, conditions, kept: selection.kept };
}
