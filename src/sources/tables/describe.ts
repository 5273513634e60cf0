import { NDArray } from '../../element/ndarray';
import { FeedError, refuse } from '../../errors';
import { type Condition, type Literal, pathOf, testOf } from '../../graph/condition';
import { Constant } from '../../graph/constant';
import type { ColumnType, TableArgs, TableIndex } from '../../graph/file-args';
import type { NodeOf } from '../../graph/node';
import type { Look } from '../ahead';
import { freezeByFooters } from '../frozen';
import { expandPaths, filesUnder, type Paths } from '../paths';
import { type ByteReader, listed } from '../storage';
import { commonType, isSupported, nameOfType } from './column-type';
import type { ByteRange, Footer, TableFormat } from './format';
import { tableFormatOf } from './formats';
import { asDamage } from './in-column';
import { type Partition, partitionsOf } from './partitions';
import { mayPass, settle } from './pruning';

export interface TableChoice {
  columns?: readonly string[];
  where?: readonly Condition<Literal | Date>[];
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
  #first: { path: string; names: string[]; all: string[] } | undefined;

  constructor(
    private readonly choice: TableChoice,
    private readonly partitionTypes: Map<string, ColumnType>,
  ) {}

  get columns(): string[] {
    return this.#first?.names ?? [];
  }

  digest(path: string, footer: Footer, folders: Partition): Digest {
    const inFile = new Map(footer.fields);
    const types = new Map([
      ...footer.fields,
      ...Object.keys(folders).flatMap((name) =>
        inFile.has(name) ? [] : [[name, this.partitionTypes.get(name) as ColumnType] as const],
      ),
    ]);
    const { columns: chosen, where = [] } = this.choice;
    const conditions = where.map((condition) => settle(condition, types));
    const all = [...types.keys()];
    const {
      names,
      path: firstPath,
      all: firstAll,
    } = (this.#first ??= {
      path,
      all,
      names: [...new Set([...(chosen ?? all), ...conditions.map(({ path: [name] }) => name)])],
    });

    const differing =
      names.find((name) => !types.has(name)) ?? (chosen ? undefined : all.find((name) => !firstAll.includes(name)));
    if (differing !== undefined && path === firstPath)
      refuse(`${path} has no column "${differing}". Its columns are ${listed(all)}`);
    if (differing !== undefined)
      refuse(
        `Only one of ${firstPath} and ${path} has the column "${differing}". Choose some that all files have with the option "columns"`,
      );
    if (names.length === 0) refuse(`${path} has no columns`);
    const stored = names.filter((name) => inFile.has(name));
    for (const name of stored) checkReadable(path, name, footer);

    let first = 0;
    const pieces = footer.pieces.flatMap((piece) => {
      const { rows } = piece;
      if (!(Number.isSafeInteger(rows) && rows >= 0)) throw new Error('it has an impossible number of rows');
      first += rows;
      if (rows === 0 || !conditions.every((condition) => mayPass(condition, piece.boundsOf?.(condition.path), rows)))
        return [];
      return [{ first: first - rows, rows, bytes: piece.bytesOf(stored), ranges: piece.rangesOf(stored) }];
    });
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

function checkReadable(path: string, name: string, { fields }: Footer): void {
  const [[, type], ...twins] = fields.filter(([other]) => other === name);
  const fix = 'Leave it out with the option "columns"';
  if (twins.length > 0) refuse(`${path} has two columns named "${name}". ${fix}`);
  if (!isSupported(type))
    throw new FeedError(
      'UNIMPLEMENTED',
      `Column "${name}" of ${path} has the type ${nameOfType(type)}, which tensorfeed cannot read. ${fix}`,
    );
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
  where: TableChoice['where'] = [],
): [Map<string, Partition>, string[], Map<string, ColumnType>] {
  const { partitions, types } = partitionsOf(paths);
  const tests = where
    .filter(
      ({ column, values }) =>
        types.has(pathOf(column, (name) => types.has(name))[0]) && !values.some((value) => value instanceof Date),
    )
    .map((condition) => ({ column: condition.column, test: testOf(settle(condition, types)) }));
  const passing = paths.filter((_, at) =>
    tests.every(({ column, test }) => !Object.hasOwn(partitions[at], column) || test(partitions[at][column])),
  );
  return [
    new Map(paths.map((path, at) => [path, partitions[at]])),
    passing.length > 0 ? passing : paths.slice(0, 1),
    types,
  ];
}

/** Reads the footers, and leaves out what `where` cannot need. The conditions that it gives must still test each row. */
export function describeTable(
  given: Paths,
  name: TableArgs['format'],
  choice: TableChoice,
  inFolders = true,
): { node: NodeOf<'table'>; conditions: Condition[] } {
  const format = tableFormatOf(name);
  const all = expandPaths(given, `${name}()`, (folder) => tableFilesIn(folder, format));
  const [partitions, paths, partitionTypes] = passingFolders(all, choice.where);
  const selection = new Selection(choice, partitionTypes);
  const { files, found } = freezeByFooters(paths, function* (file: ByteReader): Look<() => Digest> {
    try {
      const footer = yield* format.look(file);
      const digest = (): Digest => selection.digest(file.path, footer, (inFolders && partitions.get(file.path)) || {});
      // Footers arrive in any order, and the first file decides.
      const made = file.path === paths[0] || selection.columns.length > 0 ? digest() : undefined;
      return made ? () => made : digest;
    } catch (error) {
      throw asDamage(file.path, error);
    }
  });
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
  return { node: { op: 'table', inputs: [], args, files, data: Constant.of(index) }, conditions };
}
